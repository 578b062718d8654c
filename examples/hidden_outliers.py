"""Bad rows at an ordinary distance: Mahalanobis distance cannot rank them, and the filter's score can."""

import numpy as np
from sklearn.metrics import roc_auc_score

from streamrobust import RobustCovariance
from streamrobust.datasets import make_corrupted

data = make_corrupted(40_000, 32, corruption="shell", random_state=0)
bad = np.arange(40_000) >= 40_000 - data.n_corrupted

model = RobustCovariance(random_state=0).fit(data.X[::2])
new, truth = data.X[1::2], bad[1::2]

print("ROC-AUC on new rows")
print(f"by distance:      {roc_auc_score(truth, model.mahalanobis(new)):.2f}")
print(f"by score_samples: {roc_auc_score(truth, -model.score_samples(new)):.2f}")
