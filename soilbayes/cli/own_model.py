"""Turn the text of --model into a model, which may be the user's own."""

import runpy
import traceback

import soilbayes as sb
from soilbayes.exceptions import InputError, unknown
from soilbayes.files import as_path
from soilbayes.models.catalogue import split_name


def model_from(text: str) -> sb.Model:
    """A catalogue name, ``FILE.py`` or ``FILE.py:VARIABLE``; each may have options after a plus.

    The file is run, as the user asked. Only this command-line option does that: no saved fit can.
    """
    stem, is_file, rest = text.strip().rpartition(".py")
    if not is_file:
        return sb.model(text)
    path, (variable, options) = as_path(f"{stem}.py"), split_name(rest.removeprefix(":"))
    if not path.is_file():
        raise InputError(f"There is no file {path}; give the Python file that declares the model.")
    try:
        made = runpy.run_path(str(path))
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f", line {lines[-1]}" if lines else ""
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"In {path}{where}: {kind}{error}") from error
    found = {name: value for name, value in made.items() if isinstance(value, sb.Model)}
    if not variable and len(found) != 1:
        remedy = (
            f"choose one, as in {path}:{next(iter(found))}" if found else "assign one to a variable"
        )
        raise InputError(f"{path} declares {len(found)} models; {remedy}.")
    if variable and variable not in found:
        raise unknown(f"model in {path} called", variable, found or ["none"])
    return sb.model(found[variable or next(iter(found))], **options)
