"""`fitline show`."""

import fitline

from ..options import Json, ModelPath, grouped
from ..printing import print_result


@grouped
def show(model_path: ModelPath, *, as_json: Json = False) -> None:
    """Print a saved model's summary.

    \b
      fitline show model.json
    """
    print_result(fitline.load(model_path), as_json)
