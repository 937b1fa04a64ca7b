"""Every refusal that fitline makes."""


class FitlineError(ValueError):
    """The base of all refusals. Its one argument is a message that gives the fault, its place and a remedy.

    Example:
        >>> import fitline
        >>> try:
        ...     fitline.fit("y ~ z", {"x": [1, 2, 3], "y": [2, 4, 7]})
        ... except fitline.FitlineError as error:
        ...     print(type(error).__name__)
        DataError
    """


class FormulaError(FitlineError):
    """A formula or hypothesis cannot be understood.

    Example:
        >>> import fitline
        >>> fitline.fit("y ~ x +", {"x": [1, 2, 3], "y": [2, 4, 7]})
        Traceback (most recent call last):
        fitline.errors.FormulaError: ...
    """


class DataError(FitlineError):
    """The data cannot be read, or cannot be used as they are.

    Example:
        >>> import fitline
        >>> fitline.fit("y ~ x", {"x": [1, 2, 3], "y": [2, 4]})
        Traceback (most recent call last):
        fitline.errors.DataError: ...
    """


class OptionError(FitlineError):
    """An option has an impossible value, or contradicts another.

    Example:
        >>> import fitline
        >>> fitline.fit("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]}, se="hc9")
        Traceback (most recent call last):
        fitline.errors.OptionError: ...
    """


class ConvergenceError(FitlineError):
    """An iterative solver diverged, or cannot reach the minimum.

    Example:
        >>> import fitline
        >>> too_fast = fitline.GradientDescent(learning_rate=100)
        >>> fitline.fit("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]}, solver=too_fast)
        Traceback (most recent call last):
        fitline.errors.ConvergenceError: ...
    """


class ModelFileError(FitlineError):
    """A saved model is damaged, or is not a saved model.

    Example:
        >>> import fitline
        >>> fitline.load("no-such-model.json")
        Traceback (most recent call last):
        fitline.errors.ModelFileError: ...
    """
