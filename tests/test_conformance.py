"""Every registered image estimator passes the kit, and the kit catches broken ones."""

import numpy as np
import pytest
from sklearn.base import ClassifierMixin

from segestimators import BaseSegmenter, LabelMap, all_estimators
from segestimators.testing import check_estimator, parametrize_with_checks

# These take tables, so their own tests run scikit-learn's checks in place of the kit.
TABULAR = {"DeepBeliefNetwork", "DeepBoltzmannMachine", "StackedAutoencoder"}


@parametrize_with_checks(name for name in all_estimators() if name not in TABULAR)
def test_registered_estimators_conform(estimator, check):
    check(estimator)


class NearestMean(BaseSegmenter):
    requires_y = True

    def __init__(self, power=1.0):
        self.power = power

    def _fit(self, images, labels):
        voxels = np.concatenate([self._brightness(image).ravel() for image in images])
        truth = np.concatenate([image_labels.ravel() for image_labels in labels])
        self.classes_ = np.unique(truth[truth >= 0])
        self.means_ = np.array([voxels[truth == label].mean() for label in self.classes_])

    def _brightness(self, image):
        grey = image.channels().mean(axis=0)
        return (grey / grey.mean()) ** self.power

    def _nearest(self, image):
        return np.abs(self._brightness(image)[..., None] - self.means_).argmin(axis=-1)

    def _segment(self, image):
        return self.classes_[self._nearest(image)]


def test_a_short_estimator_conforms():
    check_estimator(NearestMean)


class ReturnsIndices(NearestMean):
    def _segment(self, image):
        return self._nearest(image)


class RoundsIds(NearestMean):
    def _segment(self, image):
        return super()._segment(image).astype(np.float32)


class Unseeded(NearestMean):
    def _fit(self, images, labels):
        super()._fit(images, labels)
        self.means_ = self.means_ + np.random.default_rng().normal(0, 0.1, len(self.means_))


class ChangesParameter(NearestMean):
    def _fit(self, images, labels):
        self.power = self.power * 1.01
        super()._fit(images, labels)


class ConvertsParameter(NearestMean):
    def __init__(self, power=1.0):
        self.power = float(power)


class RemembersLastFit(NearestMean):
    def _fit(self, images, labels):
        earlier = getattr(self, "means_", None)
        super()._fit(images, labels)
        if earlier is not None:
            self.means_ = earlier[: len(self.means_)]


class HoldsLambda(NearestMean):
    def _fit(self, images, labels):
        super()._fit(images, labels)
        self.link_ = lambda x: x


class HoldsUnsavable(NearestMean):
    def _fit(self, images, labels):
        super()._fit(images, labels)
        self.link_ = self.means_.dot  # which pickles


class Only2D(NearestMean):
    def _segment(self, image):
        _height, _width = image.shape
        return super()._segment(image)


class FixedIntensityScale(NearestMean):
    def _brightness(self, image):
        return np.minimum(image.channels().mean(axis=0), 1000)


class FavoursFirstAxis(NearestMean):
    def _segment(self, image):
        return np.roll(super()._segment(image), 3, axis=0)


class PredictsNoLabel(NearestMean):
    def _fit(self, images, labels):
        super()._fit(images, labels)
        self.classes_ = np.r_[min(image_labels.min() for image_labels in labels), self.classes_[1:]]


class TrainsOnNoLabel(NearestMean):
    def _fit(self, images, labels):
        super()._fit(images, [image_labels.clip(0) for image_labels in labels])


class LearnsNothing(NearestMean):
    def _segment(self, image):
        return np.zeros(image.shape)


class WritesToInput(NearestMean):
    def fit(self, X, y=None):
        if isinstance(X[0], np.ndarray):
            X[0] /= 2
        return super().fit(X, y)


class LosesGeometry(NearestMean):
    def predict(self, X):
        return np.fromiter((LabelMap(np.asarray(m)) for m in super().predict(X)), object)


class ReturnsList(NearestMean):
    def predict(self, X):
        return list(super().predict(X))


class ClaimsToClassify(ClassifierMixin, NearestMean):
    pass


@pytest.mark.parametrize(
    ("broken", "caught_by"),
    [
        (ReturnsIndices, "check_odd_label_ids"),
        (RoundsIds, "check_odd_label_ids"),
        (Unseeded, "check_deterministic"),
        (ChangesParameter, "check_fit_keeps_parameters"),
        (ConvertsParameter, "check_do_not_raise_errors_in_init_or_set_params"),
        (RemembersLastFit, "check_refit"),
        (HoldsLambda, "check_saved_model"),
        (HoldsUnsavable, "check_saved_model"),
        (Only2D, "check_ragged_3d"),
        (FixedIntensityScale, "check_dtype_and_intensity_scale"),
        (FavoursFirstAxis, "check_axis_order"),
        (PredictsNoLabel, "check_unlabelled_voxels"),
        (TrainsOnNoLabel, "check_unlabelled_voxels"),
        (LearnsNothing, "check_learns"),
        (WritesToInput, "check_inputs_untouched"),
        (LosesGeometry, "check_geometry"),
        (ReturnsList, "check_ragged_2d"),
        (ClaimsToClassify, "check_not_a_classifier"),
    ],
)
def test_the_kit_catches(broken, caught_by):
    with pytest.raises(AssertionError, match=f"- {caught_by}:"):
        check_estimator(broken())


class Exempt(FavoursFirstAxis):
    conformance_exemptions = dict.fromkeys(["check_axis_order"], "It shifts along one axis.")


def test_an_exemption_skips_its_check():
    check_estimator(Exempt)
