"""The status page in headless Chromium, and the routes that it takes its arithmetic from."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from client import filter_path
from support import EXACT, KINDS, MIB, every_kind, make_keys, wait_until

HOSTILE = '<img src=x onerror="document.title=1">&amp;/?#%\'</script>'
TOKENS = "admin-secret\nreader-secret read\ncrawl-secret write crawl/\n"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, server):
        self.driver.get(f"http://127.0.0.1:{server.address[1]}/")
        return self

    def emulate(self, width, scheme="light"):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the visible matches, read in one step so that a refresh cannot come between."""
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0])]"
            ".filter(node => node.checkVisibility()).map(node => node.innerText ?? '')", selector)

    def wait_for(self, selector, words=""):
        wait_until(lambda: any(words in text for text in self.texts(selector)),
                   f"{words!r} in {selector}")

    def wait_for_names(self, names):
        wait_until(lambda: self.texts(".name") == names, f"the list to be {names}")

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def tab_to(self, selector):
        for _ in range(30):
            self.press(Keys.TAB)
            if self.evaluate("document.activeElement.matches(arguments[0])", selector):
                return
        pytest.fail(f"the keyboard does not reach {selector}")

    def sign_in(self, token):
        self.wait_for("#sign-in")
        self.press(token, Keys.ENTER)


@pytest.fixture(scope="module")
def driver():
    browser, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and chromedriver, "needs chromium and chromedriver on PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update", "no-proxy-server",
                 "disable-dev-shm-usage", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(service=Service(chromedriver), options=options) as started:
        yield started


@pytest.fixture
def page(driver, make_server):
    """Fails the test on a script's error or a breach of the page's policy."""
    page = Page(driver)
    page.emulate(1200)
    yield page
    driver.get("about:blank")
    assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []


def forecast(server, name):
    return server.get(filter_path(name, "forecast"))


@every_kind
def test_the_size_is_that_of_the_command_and_of_the_filter(server, bloomgate, settings):
    settings = {**settings, "capacity": 50000, "fpr": 0.001}
    size = server.request("POST", "/v1/size", settings).expect()
    flags = [f"--{name}={value}" for name, value in settings.items()]
    assert size == json.loads(bloomgate("size", "--json", *flags).stdout)
    assert server.names() == []
    if "window" not in settings:
        assert size["memory_bytes"] == server.create("f", **settings)["memory_bytes"]
    server.request("POST", "/v1/size", {"like": "f"}).refused(400, "invalid", "like")


@pytest.mark.parametrize("settings, then", [
    ({}, "grow"), ({"when_full": "degrade"}, "degrade"), ({"max_memory": 28000}, "reject"),
    (KINDS["counting"], "reject"), (KINDS["cuckoo"], "grow"), (KINDS["window"], "expire")])
def test_the_forecast_comes_true(server, settings, then):
    server.create("f", capacity=20000, **settings)
    foreseen = forecast(server, "f")
    assert foreseen["then"] == then
    assert (foreseen["points"][-1]["fpr"] > 0.01) == (then == "degrade")
    assert (foreseen["points"][-1]["items"] == 20000) == (then == "reject")
    # A window that is filled at once follows the even flow for its first quarter only.
    point = foreseen["points"][32 if then == "expire" else -2]
    while (missing := point["items"] - server.info("f")["items"]) > 20:
        keys = make_keys(missing, prefix=missing)
        for start in range(0, missing, 2500):
            server.add("f", keys[start:start + 2500])
    assert server.info("f")["estimated_fpr"] == pytest.approx(point["fpr"], rel=0.25)


def test_the_page_may_not_be_framed_or_load_from_elsewhere(server):
    reply = server.request("GET", "/")
    assert reply.media_type == "text/html"
    policy = dict(part.split(" ", 1)
                  for part in reply.headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "data:", "'script'"}


def test_it_shows_every_kind_with_alerts_and_throughput(server, page):
    for name, settings in KINDS.items():
        server.create(name, capacity=1000, fpr=1e-9, **settings)
        server.add(name, make_keys(250))
    server.create("over", capacity=100, when_full="degrade")
    server.add("over", make_keys(400))
    page.open(server).wait_for_names([*sorted([*KINDS, "over"])])
    assert [text.strip() for text in page.texts(".fill")].count("250 of 1K keys") == len(KINDS)
    assert len(page.texts(".rate b.bad")) == 1
    page.wait_for("#outlook", "It grows")
    page.find("#filters li:last-child .name").click()
    page.wait_for("#outlook", "even flow")
    page.wait_for("#plot circle")
    page.wait_for("#alerts", "FprAboveTarget over")
    wait_until(lambda: server.check("bloom", ["a"]) and page.texts("#checked")[0] not in "–0",
               "checks to show")
    assert page.texts("#added") == ["0"]


def test_a_hostile_name_stays_text_and_fits_a_phone_in_light_and_dark(server, page):
    server.create(HOSTILE, capacity=1, fpr=EXACT, when_full="reject")
    server.add(HOSTILE, ["a"])
    server.create("w" * 512, capacity=1)
    page.emulate(320)
    page.open(server).wait_for("#alerts", HOSTILE)
    assert page.texts(".name") == [HOSTILE, "w" * 512]
    assert page.texts("#detail-name") == [HOSTILE]
    page.find("#key").send_keys("a", Keys.ENTER)
    page.wait_for("#try-result", "Probably present")
    assert page.evaluate("[document.title, document.images.length]") == ["bloomgate", 0]
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    light = page.find("body").value_of_css_property("background-color")
    page.emulate(320, "dark")
    assert page.find("body").value_of_css_property("background-color") != light


def test_the_keyboard_alone_creates_a_filter_and_tries_a_key(server, page):
    server.create("a", capacity=10)
    page.open(server).wait_for("#size", "1.3 MiB")
    page.tab_to("#name")
    page.press("new", Keys.TAB, "lots")
    page.wait_for("#size.bad", "lots")
    page.press(Keys.BACKSPACE * 4, "1e7", Keys.TAB, "1e-6", Keys.TAB, "cou")
    settings = {"capacity": 1e7, "fpr": 1e-6, "kind": "counting"}
    size = server.request("POST", "/v1/size", settings).expect()
    page.wait_for("#size", f"{size['memory_bytes'] / MIB:.1f} MiB")
    page.tab_to("#create-button")
    page.press(Keys.ENTER)
    page.wait_for("#detail-name", "new")
    assert settings.items() <= server.info("new").items()
    page.tab_to("#key")
    page.press("k", Keys.ENTER)
    page.wait_for("#try-result", "Certainly absent")
    page.tab_to("#add")
    page.press(Keys.SPACE)
    page.wait_for("#try-result", "certainly new")
    assert server.check("new", ["k"]) == [True]
    page.tab_to(".name")
    server.create("0", capacity=10)
    page.wait_for_names(["0", "a", "new"])
    page.press(Keys.ENTER)
    assert page.texts("#detail-name") == ["a"]


def test_the_form_suggests_the_default_fpr_of_the_kind_until_it_is_edited(server, page):
    def choose_kind(key):
        page.find("[name=kind]").send_keys(key)
        return page.find("[name=fpr]").get_property("value")

    page.open(server).wait_for("#size", "1.3 MiB")
    assert [choose_kind(key) for key in [Keys.DOWN, Keys.DOWN, Keys.HOME]] == ["1e-9", "1e-9", "1%"]
    page.find("[name=fpr]").send_keys(Keys.HOME, "0.")
    assert choose_kind(Keys.END) == "0.1%"


def test_many_filters_come_in_pages(server, page):
    names = [f"f&{number:02}" for number in range(45)]
    for name in names:
        server.create(name, capacity=1)
    page.open(server).wait_for_names(names[:20])
    for button, start in [("#next", 20), ("#next", 40), ("#previous", 20)]:
        page.find(button).click()
        page.wait_for_names(names[start:start + 20])
    page.find("#jump-name").send_keys(names[42], Keys.ENTER)
    page.wait_for_names(names[42:])


def test_it_asks_for_a_token_and_offers_what_that_may_do(serve, home, page):
    (home / "tokens").write_text(TOKENS)
    server = serve("--token-file", home / "tokens", token="admin-secret")
    for name in ["crawl/a", "other"]:
        server.create(name, capacity=10)

    def offered():
        return [page.find(button).is_enabled() for button in ["#add", "#create-button"]]

    page.open(server).sign_in("wrong-secret")
    page.wait_for("#sign-in-result", "does not know")
    page.sign_in("reader-secret")
    page.wait_for_names(["crawl/a", "other"])
    assert offered() == [False, False]
    assert page.evaluate("[Object.values(sessionStorage), localStorage.length, document.cookie,"
                         " location.search]") == [["reader-secret"], 0, "", ""]
    page.find("#sign-out").click()
    page.sign_in("crawl-secret")
    page.wait_for_names(["crawl/a"])
    page.wait_for("#no-totals", "without a prefix")
    assert offered() == [True, False]
    (home / "tokens").write_text("admin-secret\n")
    page.wait_for("#sign-in")
    assert "crawl/a" not in page.driver.page_source
    page.sign_in("admin-secret")
    page.wait_for("#totals")
    assert offered() == [True, True]


def test_it_follows_a_server_that_stops_loads_and_finds_damage(server, page):
    server.add("f", ["a"])
    server.snapshot()
    page.open(server).wait_for("#state", "Live")
    server.stop()
    page.wait_for("#state", "Unreachable")
    page.wait_for("#trouble", "out of date")
    server.files("filter-*")[0].unlink()
    # The server listens before it reads the manifest, so a FIFO there holds it in loading.
    manifest = server.data_dir / "manifest"
    contents = manifest.read_bytes()
    manifest.unlink()
    os.mkfifo(manifest)
    server.listen = f"127.0.0.1:{server.address[1]}"
    server.launch()
    try:
        page.wait_for("#state", "Loading")
    finally:
        manifest.write_bytes(contents)
    page.wait_for("#state", "Live")
    page.wait_for(".damage", "Damaged")
    page.wait_for("#outlook", "cannot answer")
    assert page.texts("#trouble") == page.texts(".fill") == []
