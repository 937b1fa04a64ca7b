"""Every refusal that fitline makes."""


class FitlineError(ValueError):
    """The base of all refusals. The message gives the fault, its place and a remedy."""


class FormulaError(FitlineError):
    """A formula or hypothesis cannot be understood."""


class DataError(FitlineError):
    """The data cannot be read, or cannot be used as they are."""


class OptionError(FitlineError):
    """An option has an impossible value, or contradicts another."""


class ConvergenceError(FitlineError):
    """An iterative solver diverged, or cannot reach the minimum."""


class ModelFileError(FitlineError):
    """A saved model is damaged, or is not a saved model."""
