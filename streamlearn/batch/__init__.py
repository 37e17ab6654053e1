"""The classic algorithms for data that fits in memory, with scikit-learn's conventions."""

from streamlearn.batch.adaboost import AdaBoost, Stump
from streamlearn.batch.anomaly import GaussianAnomalyDetector
from streamlearn.batch.collaborative_filter import CollaborativeFilter, CollaborativeFilterCost
from streamlearn.batch.diagnostics import (
    Curve,
    ceiling_analysis,
    learning_curve,
    select_model,
    validation_curve,
    worst_predictions,
)
from streamlearn.batch.kmeans import KMeans, closest_centroids, elbow_curve
from streamlearn.batch.linear_regression import LinearRegression, LinearRegressionCost
from streamlearn.batch.logistic_regression import LogisticRegression, LogisticRegressionCost
from streamlearn.batch.metrics import (
    accuracy_score,
    confusion_matrix,
    f1_score,
    kl_divergence,
    precision_score,
    r2_score,
    recall_score,
    squared_error,
)
from streamlearn.batch.neural_network import NeuralNetwork, NeuralNetworkCost
from streamlearn.batch.optimizers import (
    SOLVERS,
    Objective,
    Solution,
    check_gradient,
    minimize,
    numerical_gradient,
)
from streamlearn.batch.pca import PCA
from streamlearn.batch.plots import plot_cost_history, plot_curve, plot_elbow
from streamlearn.batch.preparation import (
    Binner,
    LogTransform,
    MeanNormalizer,
    PolynomialFeatures,
    PowerTransform,
)
from streamlearn.batch.problems import ConvergenceWarning, DivergenceError, NotFittedError
from streamlearn.batch.similarity import KERNELS, LandmarkFeatures
from streamlearn.batch.splits import train_test_split, train_validation_test_split
from streamlearn.batch.svm import SVM

__all__ = [
    "KERNELS",
    "PCA",
    "SOLVERS",
    "SVM",
    "AdaBoost",
    "Binner",
    "CollaborativeFilter",
    "CollaborativeFilterCost",
    "ConvergenceWarning",
    "Curve",
    "DivergenceError",
    "GaussianAnomalyDetector",
    "KMeans",
    "LandmarkFeatures",
    "LinearRegression",
    "LinearRegressionCost",
    "LogTransform",
    "LogisticRegression",
    "LogisticRegressionCost",
    "MeanNormalizer",
    "NeuralNetwork",
    "NeuralNetworkCost",
    "NotFittedError",
    "Objective",
    "PolynomialFeatures",
    "PowerTransform",
    "Solution",
    "Stump",
    "accuracy_score",
    "ceiling_analysis",
    "check_gradient",
    "closest_centroids",
    "confusion_matrix",
    "elbow_curve",
    "f1_score",
    "kl_divergence",
    "learning_curve",
    "minimize",
    "numerical_gradient",
    "plot_cost_history",
    "plot_curve",
    "plot_elbow",
    "precision_score",
    "r2_score",
    "recall_score",
    "select_model",
    "squared_error",
    "train_test_split",
    "train_validation_test_split",
    "validation_curve",
    "worst_predictions",
]
