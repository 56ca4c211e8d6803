"""Runs a Mesos master. A driver for the master "local" starts one in its own process, and need not be started itself."""

import ctypes
import signal

from mesos.interface import Scheduler, mesos_pb2
from mesos.scheduler import MesosSchedulerDriver, _scheduler

SOME, NONE = 0, 1
INITIALIZE = "_ZN7process10initializeERK6OptionINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEES9_S9_"


class OptionalString(ctypes.Structure):
    _fields_ = [("state", ctypes.c_int), ("text", ctypes.c_char_p), ("size", ctypes.c_size_t), ("capacity", ctypes.c_size_t * 2)]


def serve_at_root(process):
    # type: (str) -> None
    """Calls process::initialize as mesos-master does, or the routes would be under /master alone."""
    none = ctypes.byref(OptionalString(NONE))
    ctypes.CDLL(_scheduler.__file__)[INITIALIZE](ctypes.byref(OptionalString(SOME, process, len(process))), none, none)


serve_at_root("master")
driver = MesosSchedulerDriver(Scheduler(), mesos_pb2.FrameworkInfo(user="nobody", name="unused"), "local")
while True:
    signal.pause()
