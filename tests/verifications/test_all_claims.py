import pytest

from satheory.claims.registry import find_claims


@pytest.mark.parametrize("info", find_claims(), ids=lambda info: info.name)
def test_every_claim_is_supported_and_listed_as_it_runs(info, verified):
    result = verified(info.name)
    assert (result.title, result.statement) == (info.title, info.statement)
    assert result.instances == info.instances
    assert info.statement
    assert info.evidence
