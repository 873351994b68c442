import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

# Names are the profiled program's own text, so a "$" in one starts no formula.
plt.rcParams["text.parse_math"] = False
pd.set_option("display.html.use_mathjax", False)


def bars(labels, value, combine="mean", table=None):
    """The 20 largest values of a column, combined over the rows that share their labels."""
    table = tables[FILES[0]] if table is None else table
    table = table.dropna(subset=[value])
    if table.empty:
        print("There is nothing to draw.")
        return
    names = table[labels].fillna("").astype(str).agg(" ".join, axis="columns")
    largest = table[value].groupby(names).agg(combine).nlargest(20).iloc[::-1]
    _, axes = plt.subplots(figsize=(9, 1.2 + 0.3 * len(largest)))
    axes.barh(range(len(largest)), largest, tick_label=[name[-60:] for name in largest.index])
    axes.set(xlabel=f"{value}, {combine}", ylabel=", ".join(labels))
    plt.show()


def pipeline(step=None):
    """A step's passes, with a line for each rank. The default is the last step."""
    table = tables[FILES[0]].fillna({"step": -1})
    step = table["step"].max() if step is None else step
    table = table[table["step"] == step]
    ranks = sorted(table["rankId"].unique())
    _, axes = plt.subplots(figsize=(12, 1.2 + 0.4 * len(ranks)))
    origin = table["start(Us)"].min()
    for row in table.to_dict("records"):
        start, end = [(row[edge] - origin) / 1000 for edge in ("start(Us)", "end(Us)")]
        name, line = str(row["name"]), ranks.index(row["rankId"])
        colour = "#f2b880" if name.startswith("B") or name[-1] in "Bbw" else "#9cc3e6"
        axes.barh(line, end - start, left=start, color=colour, edgecolor="white")
        number = "" if pd.isna(row["microBatch"]) else int(row["microBatch"])
        axes.text((start + end) / 2, line, f"{name}{number}", ha="center", va="center", size=7)
    axes.set_yticks(range(len(ranks)), [f"rank {rank}" for rank in ranks])
    axes.set_xlabel("ms")
    axes.invert_yaxis()
    plt.show()
