# %% [markdown]
# # What if?
#
# Run this as a script, or open it as a notebook: each `# %%` starts a cell. It takes a few seconds
# and downloads nothing.

# %%
import devsim

scenario = devsim.load("quickstart", {"protocol": "average"})
scenario  # noqa: B018  A notebook shows the last value of a cell.

# %% [markdown]
# Run the first day, and fork. A fork shares the past and all untouched randomness with its parent,
# so the difference between the two is the effect of the change.

# %%
original = devsim.Simulation(scenario).run(until="1d")
branches = {
    "original": original,
    "hubs offline": original.fork().intervene(offline={"highest_degree": 10}),
    "no merging": original.fork({"protocol": "isolated"}),
}
for branch in branches.values():
    branch.run()

# %% [markdown]
# It is never too late to ask: `at` rewinds.

# %%
branches["DecDiff from noon"] = original.fork({"protocol": "decdiff"}, at="12h").run()


def accuracy(results):
    return results.metrics.query("metric == 'accuracy'").set_index("time")["value"]


for name, branch in branches.items():
    gain = accuracy(branch.results) - accuracy(original.results)
    print(f"{name:18} {accuracy(branch.results).iloc[-1]:6.1%} {100 * gain.iloc[-1]:+6.1f} points")

# %% [markdown]
# A branch's scenario records what was done to it. Running that repeats the branch bit for bit, and
# more replicates tell whether the effect is more than luck.

# %%
repeated = devsim.run(branches["hubs offline"].scenario, jobs=1, progress=False)
repeated  # noqa: B018

# %% [markdown]
# The page does all this with a mouse. In a notebook, this shows it in the cell:
#
#     from devsim.explore import serve
#     serve(scenario)
