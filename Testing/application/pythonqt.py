"""A `qt` module for tests: PyQt5 underneath, and on top the calling rules of Slicer's PythonQt."""

import inspect
import sys
import types
import weakref
from collections import abc
from functools import cache

from PyQt5 import QtCore, QtGui, QtWidgets

slot_errors = []  # the application logs these and carries on; assert it is empty after each test
_proxies = weakref.WeakValueDictionary()
_CASTS = {"QString": str, "bool": bool, "int": lambda v: int(v + 0), "double": lambda v: v + 0.0}


def _wrap(value):
    if isinstance(value, list):
        return tuple(map(_wrap, value))
    if isinstance(value, QtCore.QByteArray):
        return types.SimpleNamespace(data=value.data, size=value.size)  # bytes(...) must fail
    if isinstance(value, QtCore.QObject):
        return _proxies.get(id(value)) or object.__new__(proxy_class(type(value)))._adopt(value)
    return value


def _unwrap(value):
    if isinstance(value, (abc.Set, abc.ValuesView, abc.Iterator)):
        raise TypeError(f"PythonQt needs a list or tuple, not {type(value).__name__}")
    return value._raw if isinstance(value, Proxy) else value


def _callable(function):  # positional arguments only
    return lambda *args: _wrap(function(*map(_unwrap, args)))


@cache
def proxy_class(base):
    return _Statics(base.__name__, (Proxy if base is QtCore.QObject else proxy_class(base.__base__),), {"_base": base})


class _Statics(type):
    def __getattr__(cls, name):  # enum values and static methods
        value = getattr(cls._base, name)
        if name in ("getOpenFileName", "getOpenFileNames", "getSaveFileName"):  # no (path, filter) pair
            return _callable(lambda *args: value(*args)[0])
        return _callable(value) if inspect.isbuiltin(value) else value


class Proxy(metaclass=_Statics):
    _base = QtCore.QObject

    def __init__(self, *args):
        self._adopt(self._base(*map(_unwrap, args)))

    def _adopt(self, raw):
        self.__dict__.update(_raw=raw)
        return _proxies.setdefault(id(raw), self)

    def _property(self, name):
        index = (meta := self._raw.metaObject()).indexOfProperty(name)
        return meta.property(index) if index >= 0 and name != "singleShot" else None  # QTimer's stays a method

    def __getattr__(self, name):
        if self._property(name):  # a property hides the getter of the same name
            return _wrap(self._raw.property(name))
        value = getattr(self._raw, name)
        if isinstance(value, QtCore.pyqtBoundSignal):
            return types.SimpleNamespace(connect=lambda slot: self.connect(value.signal[1:], slot))
        return _callable(value) if callable(value) else value

    def __setattr__(self, name, value):
        if found := self._property(name):
            if not found.write(self._raw, _CASTS.get(found.typeName(), _unwrap)(value)):
                raise AttributeError(f"cannot set {type(self).__name__}.{name} to {value!r}")
        elif type(self) is proxy_class(self._base) or hasattr(self._raw, name):
            raise AttributeError(f"{type(self).__name__} has no property {name!r}")
        else:  # only Python subclasses take new attributes
            self.__dict__[name] = value

    def connect(self, signature, slot):
        wanted = bytes(QtCore.QMetaObject.normalizedSignature(signature)).decode()
        if self._raw.metaObject().indexOfSignal(wanted) < 0:  # the application only returns False
            raise AttributeError(f"{type(self).__name__} has no signal {signature!r}")
        name, *kinds = filter(None, wanted[:-1].replace("(", ",").split(","))
        signal, count = getattr(self._raw, name), len(kinds)
        if kinds and signal.signal[1:] != wanted:
            signal = signal[tuple(kinds)]
        if (code := getattr(slot, "__code__", None)) and not code.co_flags & inspect.CO_VARARGS:
            count = min(count, code.co_argcount - inspect.ismethod(slot))  # surplus arguments are dropped

        def relay(*args):
            try:
                slot(*map(_wrap, args[:count]))
            except Exception as error:  # PyQt5 would abort the process
                slot_errors.append(error)

        signal.connect(relay)
        return True


def _lookup(name):
    found = next((getattr(kit, name) for kit in (QtCore, QtGui, QtWidgets) if hasattr(kit, name)), None)
    if found is None or not name.startswith("Q"):  # hides pyqtSignal and its kin
        raise AttributeError(f"module 'qt' has no attribute {name!r}")
    return proxy_class(found) if isinstance(found, type) and issubclass(found, QtCore.QObject) else found


def install():
    qt = sys.modules["qt"] = types.ModuleType("qt")
    qt.__getattr__, qt._app = _lookup, QtWidgets.QApplication(["tests", "-platform", "offscreen"])
    return qt
