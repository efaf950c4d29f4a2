"""Headless Chromium, kept off the network."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from cyclotron_actors.server.assets import STATIC

UI = STATIC.with_name("ui")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
PATIENCE_MS = 20_000
MARKUP = "</script><script>window.injected = 1</script><img src=x onerror='window.injected = 1'><!-- <b>&amp;"


def chromium():
    return shutil.which(os.environ.get("CYCLOTRON_CHROMIUM", "chromium"))


def what_is_missing():
    if not chromium():
        return "Chromium is absent; put `chromium` on PATH, or point CYCLOTRON_CHROMIUM at it"
    if not ((STATIC / "app.js").is_file() and (UI / "node_modules").is_dir()):
        return "the browser UI is not built; run scripts/build-ui"
    return None


@asynccontextmanager
async def launched():
    expect.set_options(timeout=PATIENCE_MS)
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium(), args=FLAGS) as browser,
    ):
        yield browser


@asynccontextmanager
async def opened_page(browser, **options):
    """With storage of its own. Fails at its end if the page threw, or broke its content security policy."""
    async with await browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, faults = await context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def visit(page, api, route=""):
    await page.goto(f"{api.url}/#token={api.token}&{route}")
