import threading
from functools import partial

import pytest
import torch

from DLRegistrationLib.compute.lanes import Shared, each, lanes, together


@pytest.fixture(params=[1, 2, 5])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def test_nested_work_comes_back_whole_and_in_order(threads):
    def total(low, high):
        if high - low == 1:
            return [low]
        middle = (low + high) // 2
        first, second = together(partial(total, low, middle), partial(total, middle, high))
        return first + second

    with lanes():
        assert each(lambda count: total(0, count), range(1, 40)) == [list(range(count)) for count in range(1, 40)]
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("threads", [2, 5], indirect=True)
def test_both_lanes_run_at_once_on_half_the_threads_without_gradients(threads):
    meeting = threading.Barrier(2, timeout=30)

    def work():
        meeting.wait()
        return torch.get_num_threads(), torch.is_inference_mode_enabled()

    with lanes():
        assert together(work, work) == ((threads // 2, True),) * 2


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_in_either_lane_reaches_the_caller_and_leaves_nothing_behind(threads, failing):
    running = threading.active_count()
    with pytest.raises(ZeroDivisionError), lanes():
        together(lambda: 1 / failing, lambda: 1 / (1 - failing))
    assert (torch.get_num_threads(), threading.active_count()) == (threads, running)


def test_a_shared_value_is_made_once(threads):
    shared, made = Shared(), []

    def make(key):
        made.append(key)
        threading.Event().wait(0.005)
        return -key

    with lanes():
        assert each(lambda n: shared.get(n // 2, partial(make, n // 2)), range(8)) == [0, 0, -1, -1, -2, -2, -3, -3]
    assert sorted(made) == [0, 1, 2, 3]
