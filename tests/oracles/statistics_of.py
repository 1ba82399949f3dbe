"""Reads labels and two models' answers as JSON, and prints what SciPy and scikit-learn make of them."""

import json
import sys

import numpy as np
from scipy import stats
from sklearn import metrics

given = json.load(sys.stdin)
labels, ours, theirs, p_up = (np.array(given[key]) for key in ("labels", "ours", "theirs", "pUp"))
differences = (ours == labels).astype(float) - (theirs == labels)
padded = np.append(differences, [1, -1])
error = padded.std() / np.sqrt(len(padded))
seeds = np.array(given["seeds"])
other = np.array(given["other"])
welch = stats.ttest_ind(seeds, other, equal_var=False)
found = {
    "accuracy": metrics.accuracy_score(labels, ours),
    "balanced": metrics.balanced_accuracy_score(labels, ours),
    "controlBalanced": metrics.balanced_accuracy_score(labels, theirs),
    "auc": metrics.roc_auc_score(labels, p_up),
    "logLoss": metrics.log_loss(labels, p_up),
    "interval": stats.norm.interval(0.95, padded.mean(), error),
    "intervalOfFive": stats.norm.interval(1 - 0.05 / 5, padded.mean(), error),
    "detectable": (stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) * error,
    "welch": tuple(welch.confidence_interval()),
}
print(json.dumps(found))
