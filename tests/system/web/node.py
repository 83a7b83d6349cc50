"""The live map of a node's CPUs."""
import pytest

from harness import outside_data, wait_for


def rapl(folder):
    """A /sys with the perf PMU of RAPL, whose events are 0x2 and 0x3 of type 30."""
    files = {"type": "30", "cpumask": "0", "events/energy-pkg": "event=0x02",
             "events/energy-ram": "event=0x03", "events/energy-pkg.scale": "1e-6",
             "events/energy-ram.scale": "1e-6"}
    for name, text in files.items():
        path = folder / "sys/bus/event_source/devices/power" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder / "sys"


def knights_landing():
    """The recording where it is at hand, and otherwise a machine of the same shape."""
    try:
        return str(outside_data("topologies/knl-snc4-flat-hwloc1.xml"))
    except pytest.skip.Exception:
        return "pack:1 numa:4 core:17 pu:4"


# The lowest contrast of text on its cell, over the whole ramp, as WCAG defines it.
CONTRAST = """Math.min(...Array.from({length: 21}, (_, step) => {
  const style = getComputedStyle(heat(document.querySelector(".cpu"), step / 20));
  const [a, b] = [style.color, style.backgroundColor].map((colour) => {
    const pen = Object.assign(el("canvas").getContext("2d"), {fillStyle: colour});
    pen.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map((part) => part / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  });
  return Math.max(a / b, b / a);
}))"""


def test_272_cpus(start_daemon, page, visit, folder):
    jobs = {"4711": ("lmp", "0-33,68-101,136-169,204-237"), "4712": ("gmx", "36-51,104-119"),
            "4713": ("python3", "52-63")}
    busy = {"0-33,68-101": 0.99, "136-169,204-237": 0.8, "36-51,104-119": 0.6, "52": 1}
    script = {"topology": knights_landing(), "busy": busy, "offline": "270-271",
              "meters": {"30:0x2": 187e6, "30:0x3": 13.6e6}, "rates": {"cpu-migrations": 0}}
    daemon = start_daemon("--sysfs", rapl(folder), "--interval", "250ms", script=script)
    for job, (app, cpus) in jobs.items():
        daemon.start_job(job, app=app, cpus=cpus, uid=4242, user="u4242")
    wait_for(lambda: daemon.job("4713")["findings"], 60)

    visit(daemon, "node")
    page.wait_text("187 W")
    assert (page.count(".cpu"), page.count(".core"), page.count(".cpu.offline")) == (272, 68, 2)
    assert page.js("document.querySelector('.map').offsetHeight") < 400
    page.picture("node")
    pointer = page.mouse("mouseMoved", "[aria-label^='CPU 36:']")
    tip = wait_for(lambda: page.js("!tip.hidden && [tip.innerText, tip.offsetLeft, tip.offsetTop]"))
    assert "Job 4712 · gmx" in tip[0] and abs(tip[1] - pointer["x"]) + tip[2] - pointer["y"] < 50
    assert page.js("new Set([...document.querySelectorAll('.cpu')]"
                   ".map(cpu => getComputedStyle(cpu).borderBottomColor)).size") == 4
    for scheme in "dark", "light":
        page.set_scheme(scheme)
        assert page.js(CONTRAST) >= 4.5

    page.choose("Job", "4713")
    assert page.count(".cpu:not(.dim)") in (1, 12)
    page.choose("Show", "event:cycles")
    page.open(page.driver.current_url)
    assert page.js("document.getElementById('Show').value") == "event:cycles"
    daemon.rescript({**script, "busy": 0})
    page.wait_text("Busy\n0%")
    job = page.follow("4713")
    assert job.index("It has been running") < job.index("Over time")
    assert page.count(".cpu") == 12
    page.picture("job")
