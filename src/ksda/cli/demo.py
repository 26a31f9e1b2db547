"""`ksda demo`."""

import time

from ksda.cli.output import describe_parameters, print_fields


def demo() -> None:
    """Fit scikit-learn's handwritten digits, and test on rows that the fit never saw."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from ksda import KSDA

    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=0
    )
    start = time.perf_counter()
    model = KSDA().fit(X_train, y_train)
    seconds = time.perf_counter() - start
    print_fields(
        {
            "Data": f"8x8 digits, {len(y_train)} rows to train and {len(y_test)} to test",
            "Held-out accuracy": f"{model.score(X_test, y_test):.1%}",
            "Chosen": describe_parameters(model),
            "Time to tune and fit": f"{seconds:.2f} s",
        }
    )
