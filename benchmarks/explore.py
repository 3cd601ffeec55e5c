"""The page on the high-school trace, timed inside headless Chromium, and the cost of a fork.

python -m benchmarks.explore TRACE MNIST_ROOT
"""

import shutil
import statistics
import sys
import time
import tracemalloc

import numpy as np
from playwright.sync_api import sync_playwright

import devsim
from benchmarks.measure import seconds, table
from devsim.explore import serve

# Act on one element, and wait for the frame in which the text of another's widget has changed.
ROUND_TRIP = """async ([acted, watched, option]) => {
  const root = watched.getRootNode(), text = () => [...root.children].at(-1).textContent
  const before = text(), start = performance.now()
  if (option === null) acted.click()
  else { acted.value = option; acted.dispatchEvent(new Event("change")) }
  while (text() === before) await new Promise(requestAnimationFrame)
  return performance.now() - start
}"""


def round_trip(page, acted, watched, option=None):
    return page.evaluate(ROUND_TRIP, [acted.element_handle(), watched.element_handle(), option])


def summary(name, milliseconds):
    return name, f"{statistics.median(milliseconds):.0f} ms", f"{max(milliseconds):.0f} ms"


def position(page):
    return float(page.get_by_role("slider").get_attribute("aria-valuenow"))


def while_training(page):
    button = page.get_by_role("button", name="Play").or_(page.get_by_role("button", name="Pause"))
    page.get_by_role("combobox").filter(has_text="fast").select_option("fast")
    pauses, choices, furthest = [], [], 0.0
    for _ in range(10):
        round_trip(page, button, button)
        for option in ("a random share", "the best connected"):
            page.wait_for_timeout(300)
            follower = page.get_by_role("textbox").first
            choices.append(round_trip(page, page.get_by_label("Devices"), follower, option))
        page.wait_for_timeout(300)
        pauses.append(round_trip(page, button, button))
        furthest = max(furthest, position(page))
    if position(page) < furthest:
        raise SystemExit("The run ended early, so some controls were not timed during training.")
    yield summary("Pause, while training (10)", pauses)
    yield summary("a drop-down that changes another control, while training (20)", choices)


def mixing(page):
    page.get_by_role("button", name="Mixing").click()
    own, generated = page.locator(".legend").nth(0), page.locator(".legend").nth(1)
    generated.get_by_text("your settings").wait_for()
    switches = page.get_by_role("checkbox").all()[:8]
    yield summary("a null-model switch (8)", [round_trip(page, box, own) for box in switches])
    slides = []
    for slider in page.get_by_role("slider").all()[::-1]:
        before, start = generated.inner_text(), time.perf_counter()
        slider.press("End")
        while generated.inner_text() == before:
            page.wait_for_timeout(10)
        slides.append(1000 * (time.perf_counter() - start))
    yield summary("a slider, on 4,096 generated devices (4)", slides)


def fork_cost(scenario):
    simulation = devsim.Simulation(scenario, threads=1).run("4h")
    parameters = sum(p.numel() for p in simulation.devices[0].model.parameters())
    models = np.ones((len(simulation.devices), parameters), np.float32)
    change = {"protocol": "decdiff"}
    copy, fork = seconds(models.copy, 7), seconds(lambda: simulation.fork(change), 7)
    tracemalloc.start()
    simulation.fork(change)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield "copy of the models", f"{copy * 1e3:.0f} ms", f"{models.nbytes / 1e6:.0f} MB"
    yield "fork to DecDiff", f"{fork * 1e3:.0f} ms", f"{peak / 1e6:.0f} MB"
    yield "ratio", f"{fork / copy:.2f}", f"{peak / models.nbytes:.2f}"


def main(trace, mnist):
    changes = {
        "contacts": {"kind": "trace", "path": trace, "core": True},
        "learning.dataset.root": mnist,
        "protocol": "average",
    }
    scenario = devsim.load("highschool", changes)
    table(["", "time", "peak memory"], fork_cost(scenario))
    print()
    with serve(scenario) as explorer, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(explorer.url)
        rows = (row for part in (while_training, mixing) for row in part(page))
        table(["from the input to the changed page", "median", "worst"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
