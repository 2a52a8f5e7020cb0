"""The npm tarball, installed into a project outside the checkout."""

import shutil

import pytest

from support import languages, samples
from support.build import call

pytestmark = pytest.mark.xdist_group("node")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = languages.write_models(tmp_path_factory.mktemp("node"))
    languages.npm_install(folder, languages.pack_for_npm(folder), "typescript")
    for sources in languages.SOURCES / "node", samples.ROOT / "examples/node":
        shutil.copytree(sources, folder, dirs_exist_ok=True)
    return folder


def test_a_client_sees_what_it_sees_with_the_official_package(project):
    assert call("node", "tour.mjs", cwd=project) == (project / "tour.txt").read_text()


def test_behaviour(project):
    assert "fail 0" in call("node", "--test", "behaviour.test.mjs", cwd=project)


def test_types(project):
    options = "--noEmit --strict --skipLibCheck --module nodenext --target es2022"
    assert call("node_modules/.bin/tsc", *options.split(), "types.mts", cwd=project) == ""


def test_example(project):
    assert call("node", "classify.mjs", samples.DIGITS / "digits.onnx", cwd=project) == "digit: 7\n"
