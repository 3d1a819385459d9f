"""Mouse, fingers and keys, on a cube of 24 x 32 pixels."""

import numpy as np

from snapcube.cube import Cube


def test_a_drag_keeps_only_what_it_covers(show, truth):
    viewer = show({"tall": Cube(truth.data[:, :8])})
    viewer.drag((3, -6), (9, -2))
    viewer.drag((3, 9), (9, 12))
    viewer.click(3, -1)
    assert viewer.selections() == []
    viewer.drag((3, -4), (9, 2))
    viewer.drag((3, -4), (9, 2))
    assert viewer.selections() == ["rows 3-9, columns 0-2"]


def test_escape_abandons_a_drag_and_shift_or_the_middle_button_pans(show, truth):
    viewer = show({"scene": truth})
    mouse = viewer.page.mouse
    mouse.move(*viewer.position(2, 2))
    mouse.down()
    mouse.move(*viewer.position(8, 8))
    assert viewer.texts("#cursor") == ["rows 2-8, columns 2-8"]
    viewer.press("Escape")
    mouse.up()
    mouse.click(*viewer.position(5, 5), button="middle")
    assert viewer.selections() == []

    viewer.page.click("#zoom-in")
    viewer.drag((10, 10), (14, 16), button="middle")
    viewer.click(2.2, 4.2)
    viewer.page.keyboard.down("Shift")
    viewer.drag((10, 10), (14, 16))
    viewer.page.keyboard.up("Shift")
    viewer.click(2.2, 4.2)
    assert viewer.selections() == ["row 5, column 7", "row 3, column 4"]


def test_fingers_zoom_and_pan_and_only_a_tap_keeps_a_pixel(show, truth):
    viewer = show({"scene": truth})
    viewer.stroke([(3, 3)], [(9, 12)])
    viewer.tap(2, 4)
    viewer.stroke([(11.5, 11.5), (11.5, 19.5)], [(11.5, 7.5), (11.5, 23.5)])  # twice as large, about the centre
    viewer.tap(2.2, 4.2)
    viewer.stroke([(10, 10)], [(14, 16)])
    viewer.tap(2.2, 4.2)
    viewer.stroke([(8, 8), (8, 20)], [(12, 14), (12, 26)])
    viewer.tap(2.2, 4.2)
    viewer.stroke([(11, 2), (11, 30)], [(11, 13), (11, 19)])
    viewer.tap(20, 30)
    kept = ["row 2, column 4", "row 7, column 10", "row 5, column 7", "row 3, column 4", "row 20, column 30"]
    assert viewer.download()[0][1:] == [f"{place}: scene" for place in kept]
    viewer.tap(20, 30)
    assert viewer.page.is_visible(".for-touch")


def test_with_the_select_tool_one_finger_keeps_a_region_and_nothing_else_does(show, truth, result):
    viewer = show({"result": result}, truth)
    viewer.page.click("#tool-select")
    viewer.stroke([(3, 3)], [(9, 12)], finish="Cancel")
    viewer.stroke([(3, 3)], [(3, 3)], finish="Cancel")
    assert viewer.texts("#cursor") == [""]
    for second in ((5, 20), (5, 20, 1), (-1, 20)):  # on the same picture, on the next, and on the caption
        viewer.touch("Start", (3, 3))
        viewer.touch("Move", (6, 8))
        viewer.touch("Start", (6, 8), second)
        viewer.touch("End")
        viewer.touch("Start", (3, 3), second)
        viewer.touch("End")
    assert viewer.selections() == []
    viewer.stroke([(3, 3)], [(9, 12)])
    assert viewer.selections() == ["rows 3-9, columns 3-12"]


def test_on_a_phone_a_swipe_scrolls_the_page_until_a_pinch_has_zoomed(show, truth, result):
    viewer = show({"result": result}, truth, size=(390, 700))
    viewer.stroke([(11.5, 11.5), (11.5, 19.5)], [(11.5, 7.5), (11.5, 23.5)])
    viewer.page.evaluate("new Promise(requestAnimationFrame)")
    viewer.stroke([(14, 16)], [(6, 16)])
    viewer.tap(2.2, 4.2)
    assert viewer.page.evaluate("scrollY") == 0
    viewer.page.click("#zoom-fit")
    viewer.stroke([(22, 16)], [(2, 16)])
    viewer.page.wait_for_function("() => scrollY > 0")
    assert viewer.selections() == ["row 11, column 10"]


def test_zoom_and_pan_keys_work_anywhere_on_the_page(show, truth):
    viewer = show({"scene": truth})
    for keys, place in {
        "+": "row 7, column 10",
        "= + -": "row 9, column 13",
        "w a": "row 8, column 11",
        "s s d d": "row 11, column 15",
        "0 Control+=": "row 2, column 4",
        "NumpadAdd": "row 7, column 10",
    }.items():
        viewer.page.focus("#exposure")
        viewer.press(keys)
        viewer.page.mouse.move(0, 0)
        viewer.page.mouse.move(*viewer.position(2.2, 4.2))
        assert viewer.texts("#cursor") == [place], keys


def test_the_keyboard_alone_keeps_pixels_and_regions(show, truth):
    viewer = show({"scene": truth})
    viewer.press("Tab Tab Tab ArrowRight")
    assert viewer.texts("#band-label") == ["575 nm"]
    viewer.press(7 * "Tab ")
    assert viewer.texts("#cursor") == ["row 12, column 16"]
    assert viewer.page.is_visible(".for-keys")
    viewer.press("ArrowUp ArrowLeft ArrowLeft Enter")
    viewer.press("Shift+ArrowDown Shift+ArrowDown Shift+ArrowRight Space Escape Enter")
    assert viewer.selections() == ["row 11, column 14", "rows 11-13, columns 14-15", "row 13, column 15"]

    viewer.press("+ + + " + 20 * "ArrowUp " + "Enter")  # the view follows, and the cursor stops at the edge
    assert viewer.selections()[-1] == "row 0, column 15"
    viewer.page.mouse.move(*viewer.position(0, 16))
    assert viewer.texts("#cursor")[0].startswith("row 0,")

    viewer.press("Tab Tab Tab Enter Enter")  # past Download and Clear; the focus stays in the list
    assert viewer.selections() == ["row 13, column 15", "row 0, column 15"]


def test_a_held_arrow_goes_faster_and_with_the_pan_tool_arrows_pan(show):
    viewer = show({"scene": Cube(np.ones((256, 256, 1)))})
    viewer.page.focus("canvas")
    for _ in range(3):  # the second and third are repeats
        viewer.page.keyboard.down("ArrowRight")
    viewer.page.keyboard.up("ArrowRight")
    assert viewer.texts("#cursor") == [f"row 128, column {128 + 1 + 4 + 4}"]
    viewer.page.click("#tool-pan")
    viewer.press("+")
    viewer.page.focus("canvas")
    viewer.press("ArrowDown")
    viewer.click(128.5, 128.5)
    assert viewer.selections() == ["row 160, column 128"]
