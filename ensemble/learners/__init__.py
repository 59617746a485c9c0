"""Kernel regression, networks, evolution and classifiers: arrays in, arrays out."""

from ensemble.core.catalog import certify
from ensemble.learners.base import Fitted, Learner, Model, fit_learner
from ensemble.learners.boosted_trees import BoostedTrees
from ensemble.learners.class_weighted import ClassWeighted
from ensemble.learners.classifiers import (
    LDA,
    QDA,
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
from ensemble.learners.neural_network import NeuralNetwork, pretrain
from ensemble.learners.rectifier_network import RectifierNetwork
from ensemble.learners.ridge_regression import RidgeRegression
from ensemble.learners.rows import Context

__all__ = [
    "LDA",
    "QDA",
    "BeliefWeighted",
    "BoostedTrees",
    "ClassWeighted",
    "Context",
    "DecisionTree",
    "Estimator",
    "EvidenceWeighted",
    "EvolvedRules",
    "Fitted",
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
    "RectifierNetwork",
    "RidgeRegression",
    "RuleModel",
    "drawing_on",
    "evolve",
    "fit_learner",
    "pretrain",
    "search_integers",
]

certify(*(globals()[name] for name in __all__))
