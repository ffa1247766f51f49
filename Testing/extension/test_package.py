import ast
import shutil
import subprocess
import sys
import zipfile

import pytest

from Testing.application.session import ROOT

_MODULES = "lib/Slicer-5.12/qt-scripted-modules"
_SELF_TEST = """
import sys
from application import session
app = session.start(sys.argv[1])
assert not app.entry.icon.isNull()
from application.user import User
user, count = User(app), app.scene.GetNumberOfNodes()
app.module.DLRegistrationTest().runTest()
user.wait()
assert app.scene.GetNumberOfNodes() == count
assert not {"torch", "safetensors"} & set(sys.modules)
print(sys.modules["DLRegistrationLib"].__file__)
user.leave()
"""
_MACROS = f"""
set(Slicer_INSTALL_SHARE_DIR share/Slicer-5.12)
foreach(name USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${{name}} ${{CMAKE_CURRENT_LIST_DIR}}/nothing.cmake)
endforeach()
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${{ARGN}})
  add_custom_target(${{MY_NAME}})
  foreach(file ${{MY_SCRIPTS}} ${{MY_RESOURCES}})
    get_filename_component(folder ${{file}} DIRECTORY)
    install(FILES ${{file}} DESTINATION {_MODULES}/${{folder}})
  endforeach()
endfunction()
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    paths = run(sys.executable, ROOT / "package.py", "--out", tmp_path_factory.mktemp("dist")).splitlines()
    with zipfile.ZipFile(paths[0]) as plain, zipfile.ZipFile(paths[1]) as macos:
        yield plain, macos


def files_of(archive):
    (top,) = {name.split("/")[0] for name in archive.namelist()}
    return {name.removeprefix(f"{top}/") for name in archive.namelist()}


def test_the_unpacked_archive_passes_its_self_test_and_slicer_never_loads_torch(archives, tmp_path):
    archives[0].extractall(tmp_path / "a folder é")
    (modules,) = (tmp_path / "a folder é").glob(f"*/{_MODULES}")
    script = f"import sys; sys.path[:0] = [{str(modules)!r}]; sys.path.append({str(ROOT / 'Testing')!r})\n{_SELF_TEST}"
    said = run(sys.executable, "-c", script, modules, cwd=tmp_path).splitlines()
    assert said[-2:] == ["The self-test passed", str(modules / "DLRegistrationLib/__init__.py")]


def test_the_archive_for_macos_holds_the_same_inside_the_bundle(archives):
    bundle = "Slicer.app/Contents/Extensions-34627/DLRegistration/"
    assert files_of(archives[1]) == {bundle + name for name in files_of(archives[0])}
    (description,) = (
        archives[1].read(name) for name in archives[1].namelist() if name.endswith("/DLRegistration.s4ext")
    )
    assert {"depends PyTorch", "category Registration", "scm git"} < set(description.decode().splitlines())


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_installs_what_the_archive_holds(archives, tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(_MACROS)
    (tmp_path / "nothing.cmake").touch()
    run("cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}")
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "top")
    installed = {
        path.relative_to(tmp_path / "top").as_posix() for path in (tmp_path / "top").rglob("*") if path.is_file()
    }
    assert installed == files_of(archives[0]) - {"share/Slicer-5.12/DLRegistration.s4ext"}  # Slicer's packaging adds it


def test_shipped_code_imports_only_what_slicer_has_on_every_system(archives):
    imported = set()
    for name in (name for name in archives[0].namelist() if name.endswith(".py")):
        for node in ast.walk(ast.parse(archives[0].read(name))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    bundled = {"ctk", "numpy", "PIL", "pydicom", "qt", "scipy", "SimpleITK", "slicer", "vtk"}
    assert imported - sys.stdlib_module_names - bundled == {
        "DLRegistrationLib",
        "distributed",
        "jinja2",
        "PyTorchUtils",
        "safetensors",
        "torch",
    }
    assert not imported & {"fcntl", "grp", "pty", "pwd", "resource", "select", "termios"}
