from Testing.benchmarks.__main__ import summary


def test_the_summary_compares_times_on_the_cases_that_both_tools_finished():
    def figures(head_mm, seconds):
        return {"head_mean": head_mm, "seconds": seconds, "peak_gb": seconds / 10}

    table = summary(
        {"dlreg": {"a": figures(1, 0.5), "b": figures(2, 3.5)}, "peer": {"a": figures(4, 6), "b": {"failed": "lost"}}}
    )
    assert table.splitlines()[2:] == [
        "| dlreg | 2 of 2 | 1.50 (2.00) | 2.00 | 0.35 | 12.0x |",
        "| peer | 1 of 2 | 4.00 (4.00) | 6.00 | 0.60 | 1.0x |",
    ]
