"""`nn.train` on scikit-learn's embedded sets, beside scikit-learn's own MLP.

Ours gets the data as they come, and no options. The peer gets standardised inputs and targets. It
runs at its defaults, and also with our layers and with early stopping; its best mean score counts.
"""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nn

SETS = "diabetes", "wine", "breast_cancer", "iris", "digits"
PEER_SETTINGS = {}, {"hidden_layer_sizes": (256, 128)}, {"early_stopping": True}


def ours(x, y, x_test, is_regression):
    net = nn.mlp(x.shape[1], 1 if is_regression else int(y.max()) + 1)
    outputs = net.predict(nn.train(net, x, y, progress=False).x, x_test)
    return outputs[:, 0] if is_regression else outputs.argmax(axis=1)


def peer(x, y, x_test, is_regression, **settings):
    if is_regression:
        regressor = MLPRegressor(random_state=0, **settings)
        model = TransformedTargetRegressor(regressor, transformer=StandardScaler())
    else:
        model = MLPClassifier(random_state=0, **settings)
    with warnings.catch_warnings(action="ignore"):  # it warns when it has used its 200 epochs
        return make_pipeline(StandardScaler(), model).fit(x, y).predict(x_test)


def cross_validated(predict, x, y, is_regression, **settings):
    """R² or accuracy, as the mean over five folds."""
    score = r2_score if is_regression else accuracy_score
    return np.mean(
        [
            score(y[test], predict(x[train], y[train], x[test], is_regression, **settings))
            for train, test in KFold(5, shuffle=True, random_state=0).split(x)
        ]
    )


if __name__ == "__main__":
    print("| data | rows | score | `nn.train` | scikit-learn | its best of three settings |")
    print("|---|--:|---|--:|--:|--:|")
    for name in SETS:
        is_regression = name == "diabetes"
        unscaled = {"scaled": False} if is_regression else {}
        data = *getattr(datasets, f"load_{name}")(return_X_y=True, **unscaled), is_regression
        peers = [cross_validated(peer, *data, **settings) for settings in PEER_SETTINGS]
        scores = cross_validated(ours, *data), peers[0], max(peers)
        cells = name.replace("_", " "), f"{len(data[0]):,}", "R²" if is_regression else "accuracy"
        print("|", " | ".join([*cells, *(f"{score:.3f}" for score in scores)]), "|", flush=True)
