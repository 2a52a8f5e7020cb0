"""Our libonnxruntime.so.1, held against the official header and the official library."""

import ctypes
import re
from pathlib import Path

import onnxruntime
import pytest

from support import languages
from support.build import call
from support.languages import OUR_LIBRARY

pytestmark = pytest.mark.xdist_group("c")

INVALID_ARGUMENT, NOT_IMPLEMENTED = 2, 9


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    return languages.official_headers(tmp_path_factory.mktemp("official"))


@pytest.fixture(scope="module")
def slots(headers):
    """The name of each member of the official OrtApi, and whether it returns a status."""
    source = call("c++", "-E", "-P", "-w", "-x", "c++", headers / "onnxruntime_c_api.h")
    members = source.partition("struct OrtApi {")[2].partition("\n};")[0].split(";")[:-1]
    matches = [re.search(r"\( ?\* ?(\w+)\)", member) for member in members]
    return {match[1]: "OrtStatus" in match.string[: match.start()] for match in matches}


class Api:
    """Calls the slots of our table by name, with pointer-sized arguments."""

    def __init__(self, slots):
        library = ctypes.CDLL(OUR_LIBRARY)
        library.OrtGetApiBase.restype = table = ctypes.POINTER(ctypes.c_void_p)
        self.get_api = ctypes.CFUNCTYPE(table, ctypes.c_uint32)(library.OrtGetApiBase()[0])
        self.addresses = dict(zip(slots, self.get_api(32), strict=False))

    def call(self, slot, *arguments):
        function = ctypes.CFUNCTYPE(*[ctypes.c_void_p] * (1 + len(arguments)))
        return function(self.addresses[slot])(*arguments)

    def failure(self, slot, *arguments):
        """The code and message of the status that a call returns, or None."""
        if (status := self.call(slot, *arguments)) is None:
            return None
        code = self.call("GetErrorCode", status) & 0xFFFFFFFF
        message = ctypes.string_at(self.call("GetErrorMessage", status)).decode()
        self.call("ReleaseStatus", status)
        return code, message


def test_an_official_client_sees_the_same_on_both_libraries(headers, tmp_path):
    [official] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(official)
    tour = languages.write_models(tmp_path) / "tour"
    call(
        "c++",
        "-std=c++17",
        "-isystem",
        headers,
        languages.SOURCES / "c/tour.cc",
        official,
        "-o",
        tour,
    )
    theirs, ours = (
        call(tour, cwd=tmp_path, env=languages.environment(LD_LIBRARY_PATH=folder)).splitlines()
        for folder in (tmp_path, OUR_LIBRARY.parent)
    )
    assert (theirs[0], ours[0]) == ("Sardonyx: 0", "Sardonyx: 1")
    assert ours[1:] == theirs[1:]


def test_no_slot_crashes_on_null_and_each_missing_one_names_itself(slots):
    api = Api(slots)
    missing = []
    for name, returns_status in slots.items():
        nulls = [None] * 12
        if name == "CreateStatus" or not returns_status:
            api.call(name, *nulls)
        elif failure := api.failure(name, *nulls):
            code, message = failure
            assert code in (INVALID_ARGUMENT, NOT_IMPLEMENTED), name
            if code == NOT_IMPLEMENTED:
                assert name in re.split(r"\W", message)
                missing.append(name)
    assert "RegisterCustomOpsLibrary" in missing
    assert api.call("GetTrainingApi", 32) is None


def test_versions(slots):
    api = Api(slots)
    assert api.get_api(1)
    assert not api.get_api(33)
    symbols = call("nm", "--dynamic", "--defined-only", OUR_LIBRARY)
    exported = {line.split()[-1] for line in symbols.splitlines() if " A " not in line}
    assert {f"OrtGetApiBase@VERS_1.{n}.1" for n in range(17, 33)} <= exported
    assert all(name.startswith("Ort") for name in exported)
