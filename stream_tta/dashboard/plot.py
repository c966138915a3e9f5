"""Error over time, for several methods, as a picture."""

from pathlib import Path

from stream_tta.dashboard.curves import Curves

_STYLES = ("-", "--", ":", "-.")


def plot_errors(curves: Curves, title: str, target: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.5), layout="constrained")
    axes = figure.subplots()
    for number, (method, errors) in enumerate(curves.errors.items()):
        axes.plot(
            curves.middles, errors, _STYLES[number // 10 % len(_STYLES)], label=method, lw=1.3
        )
    axes.set(xlabel="Frames of each sensor", ylabel="Error, %", xlim=curves.span, ylim=(0, None))
    axes.set_title(title, parse_math=False)
    if curves.domains:
        top = axes.secondary_xaxis("top")
        middles = [(start + end) / 2 for _, start, end in curves.domains]
        top.set_xticks(middles, [name.split("_")[0] for name, _, _ in curves.domains])
        top.tick_params(length=0, labelsize=8)
        for _, start, _ in curves.domains:
            axes.axvline(start, color="0.88", zorder=0)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(target, dpi=120)
