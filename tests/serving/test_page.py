from playwright.sync_api import expect

from tests.serving.helpers import KEY, MARKUP, choose, frame


def test_the_page_shows_a_prediction(server, page):
    page.goto(server.url)
    page.fill("#key", KEY)
    page.press("#key", "Enter")
    expect(page.locator("#experts strong")).to_have_text(["day", "night"])

    choose(page, frame("day"))
    expect(page.locator("#domain")).to_have_text("day")
    expect(page.locator("#scores li")).to_have_count(2)
    expect(page.locator("#legend")).to_contain_text(MARKUP)
    assert (page.locator("img").count(), page.title()) == (0, "cl-ray")
    page.fill("#opacity", "1")
    road = page.evaluate("[...picture.getContext('2d').getImageData(640, 1000, 1, 1).data]")
    assert road[:3] in server.client.get("/v1/domains").json()["colors"].values()

    choose(page, frame("fog"))
    expect(page.locator("#unknown")).to_be_visible()
    page.select_option("#forced", "night")
    expect(page.locator("#routing")).to_be_hidden()
    expect(page.locator("#domain")).to_have_text("night")
    expect(page.locator("#unknown")).to_be_hidden()

    choose(page, b"no image")
    expect(page.locator("#error")).to_contain_text("not an image")

    page.click("nav >> text=API")
    expect(page.locator("h3 code")).to_have_text(["/v1/predict", "/v1/domains", "/healthz", "/metrics"])
    expect(page.locator("main")).to_contain_text("camera")
    expect(page.locator("tr", has_text="422")).to_contain_text("query parameter")
    expect(page.locator("pre").first).to_have_text(
        f'curl -H "Authorization: Bearer $CL_RAY_API_KEY" --data-binary @frame.jpg {server.url}/v1/predict'
    )
    page.click("nav >> text=Try it")
    expect(page.locator("#experts strong")).to_have_text(["day", "night"])
    expect(page.locator("#login")).to_be_hidden()
