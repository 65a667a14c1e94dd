import subprocess


def test_a_sanitized_program_is_told_of_a_pooled_block_that_it_uses():
    result = subprocess.run("tests/core/memory/use_after_free", capture_output=True, text=True)
    assert result.stdout == "reused 1\n"
    assert "use-after-poison" in result.stderr
