"""`currl reproduce`."""

from pathlib import Path

from currl.cli.output import print_table


def reproduce(
    name: str, *, data: Path | None = None, seed: int = 0, out: Path | None = None, quick: bool = False
) -> None:
    """Measure a paper's claims again, and write figure.png and result.json.

    Parameters
    ----------
    name
        An entry from `currl list`.
    data
        The folder of data sets, for the entries that need one.
    seed
        The first seed.
    out
        A new folder. By default, one under runs/.
    quick
        Take a few seconds, to see that the entry runs. Its claims then mean little.
    """
    from currl.experiments import reproducing

    result = reproducing.reproduce(name, data=data, seed=seed, out=out, quick=quick)
    rows = [
        [claim["claim"], claim["paper"], _rounded(claim["measured"]), "yes" if claim["holds"] else "no"]
        for claim in result["claims"]
    ]
    print_table([["claim", "paper", "measured", "holds"], *rows])
    print(f"Scale: {result['scale']}\nWritten to {result['folder']}")


def _rounded(measured: object) -> str:
    return f"{measured:.4g}" if isinstance(measured, float) else str(measured)
