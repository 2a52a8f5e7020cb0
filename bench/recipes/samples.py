"""Real inputs: sentences, photographs and a page of print."""

from typing import Any

SENTENCES = [
    "The quick brown fox jumps over the lazy dog.",
    "How do I reset my password?",
    "The committee will publish its findings next spring, after a second round of interviews.",
    "Is there a train from Lyon to Geneva on Sunday morning?",
    "Rain.",
    "Sardonyx is a banded stone, red and white, that the Romans cut into seals and cameos.",
    "Why does bread go stale faster in the fridge than on the counter?",
    "She had never seen the sea, and on the last day of the journey she could think of nothing "
    "else, although the others talked all the way about food, money and the state of the road.",
]


def photographs() -> list[Any]:
    """The two photographs that ship with scikit-learn, as PIL images."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    return [Image.fromarray(pixels) for pixels in load_sample_images().images]


def printed_page(lines: list[str]) -> Any:
    """Black text on white, as a PIL image."""
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("RGB", (800, 600), "white")
    font = ImageFont.load_default(size=28)
    for index, line in enumerate(lines):
        ImageDraw.Draw(page).text((30, 40 + 90 * index), line, fill="black", font=font)
    return page
