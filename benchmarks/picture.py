"""Draw docs/results.png from the scores recorded in the bundled ensemble: python -m benchmarks.picture"""

from matplotlib import pyplot

from hs_hub import BUNDLED, Ensemble
from hs_hub.evaluation.published import PUBLISHED

HATECHECK = {"HATE-ITA large": 0.7726, "HATE-ITA base": 0.6890, "Perspective API": 0.654, "XLM-T on HaSpeeDe 2": 0.536}
PANELS = {
    "HaSpeeDe 2 tweets": ("HaSpeeDe 2 tweets", PUBLISHED["hate", "tweets"]),
    "HaSpeeDe 2 headlines": ("HaSpeeDe 2 headlines", PUBLISHED["hate", "headlines"]),
    "HateCheck (ours: half)": ("Italian HateCheck, half", HATECHECK),
}

if __name__ == "__main__":
    tests = Ensemble.from_pretrained(BUNDLED).config.about["tests"]
    figure, panels = pyplot.subplots(1, 3, figsize=(12, 2.8), layout="constrained")
    for panel, (title, (test, published)) in zip(panels, PANELS.items(), strict=True):
        ours = tests[test]["hate"]
        others = {
            name: score for name, score in published.items() if "Majority" not in name and "regression" not in name
        }
        scores = dict(sorted((others | {"hs_hub": ours["macro_f1"]}).items(), key=lambda item: item[1]))
        panel.scatter(
            list(scores.values()),
            list(scores),
            c=["#2a5ea8" if name == "hs_hub" else "#888" for name in scores],
            zorder=2,
        )
        panel.hlines("hs_hub", *ours["interval"], color="#2a5ea8")
        for name, score in scores.items():
            panel.annotate(f"{score:.3f}", (score, name), (0, 5), textcoords="offset points", ha="center", fontsize=8)
        panel.set(title=title, xlim=(0.5, 1.0), xlabel="Macro-F1, with our 95% interval")
        panel.margins(y=0.15)
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig("docs/results.png", dpi=110)
