"""The page's tests, by subject. test_web.py collects them."""
