import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import webhooks


@pytest.mark.parametrize("reader", webhooks.WORDS)
@settings(max_examples=150)
@given(data=st.data())
def test_the_readers_properties_hold(reader, data):
    words = st.lists(st.sampled_from(webhooks.WORDS[reader]) | st.binary(max_size=2), max_size=20)
    getattr(webhooks, reader)(b"".join(data.draw(words)))
