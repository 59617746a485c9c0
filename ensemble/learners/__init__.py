"""Kernel regression, networks, evolution and classifiers: arrays in, arrays out."""

from ensemble.core.catalog import certify
from ensemble.learners.base import Context, Learner, Model
from ensemble.learners.classifiers import (
    LDA,
    QDA,
    Classifier,
    DecisionTree,
    GaussianNaiveBayes,
    KernelSVC,
    LinearSVC,
    LogisticRegression,
    MultinomialNaiveBayes,
    RandomForest,
)
from ensemble.learners.estimator import Estimator
from ensemble.learners.evidence_weighted import BeliefWeighted, EvidenceWeighted
from ensemble.learners.evolution import drawing_on, evolve, search_integers
from ensemble.learners.evolved_rules import EvolvedRules, RuleModel
from ensemble.learners.kernel_regression import KernelRegression
from ensemble.learners.neural_network import NeuralNetwork
from ensemble.learners.pca import fit_learner
from ensemble.learners.rbm import pretrain

__all__ = [
    "LDA",
    "QDA",
    "BeliefWeighted",
    "Classifier",
    "Context",
    "DecisionTree",
    "Estimator",
    "EvidenceWeighted",
    "EvolvedRules",
    "GaussianNaiveBayes",
    "KernelRegression",
    "KernelSVC",
    "Learner",
    "LinearSVC",
    "LogisticRegression",
    "Model",
    "MultinomialNaiveBayes",
    "NeuralNetwork",
    "RandomForest",
    "RuleModel",
    "drawing_on",
    "evolve",
    "fit_learner",
    "pretrain",
    "search_integers",
]

certify(*(globals()[name] for name in __all__))
