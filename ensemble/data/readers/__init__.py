"""The dialects of price files: text, headings, dates and numbers."""
