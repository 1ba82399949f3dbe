"""Reads texts, labels, probabilities and losses as JSON, and prints what scikit-learn and SciPy make of them."""

import json
import sys

import numpy as np
from scipy import stats
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier

given = json.load(sys.stdin)
labels, answers, probabilities = given["labels"], given["answers"], np.array(given["probabilities"])
words = TfidfVectorizer(sublinear_tf=True)
ridge = RidgeClassifier(class_weight="balanced", solver="cholesky")
ridge.fit(words.fit_transform(given["texts"]).toarray(), labels)
found = {
    "balanced": metrics.balanced_accuracy_score(labels, answers),
    "auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
    "logLoss": metrics.log_loss(labels, probabilities),
    # It fits targets of -1 and 1, and we 0 and 1.
    "estimates": ((ridge.decision_function(words.transform(given["unseen"]).toarray()) + 1) / 2).tolist(),
    "lossInterval": tuple(stats.ttest_rel(given["controlLosses"], given["losses"]).confidence_interval()),
}
print(json.dumps(found))
