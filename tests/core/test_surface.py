"""Every public name is a promise, so each is listed here on purpose, and is documented."""

import importlib
import inspect
import pkgutil

import pytest

PUBLIC = {
    "harp_core": {
        "alignment": "HarpLoss",
        "anchors": "fit_anchors",
        "confidence": "fit_temperature node_probabilities risk_level wrong_probabilities",
        "controls": "constant rewired shuffled",
        "dictionary": "Dictionary",
        "embedding": "Embedding ancestor_map embed",
        "hierarchy": "Tree class_means make_tree unit_rows",
        "inspection": "Inspection choose_atoms inspect",
        "losses": "prototype reconstruction sample sparsity",
        "metrics": "cfs cfs_at_size cfs_null distance_weighted_recall effective_atoms "
        "firing_rates recall squared_errors target_explained",
        "methods": "Definition Source find register",
        "model": "Anchors Batch Supervision Targets make_supervision make_targets",
        "ontology": "Concept Edge Ontology membership",
        "poincare": "EPSILON check_inside conformal_factor distance expmap expmap0 karcher_mean "
        "logmap logmap0 pairwise_distance project rescale squared_distance",
        "probes": "Linear auroc logistic",
        "pursuit": "Code beam exact omp path_scores support_scores",
        "sampling": "supported",
        "settings": "METHODS Method Settings",
        "stats": "holm interval interval_over_seeds jackknife_masks wilcoxon",
        "training": "HISTORY Trained Trainer assignment_entropy train",
        "whitening": "Whitening fit_whitening",
    },
    "harp_tools.study": {
        "book": "reproduce",
        "explain": "explain",
        "manifest": "read_manifest",
        "presets": "Preset resolve",
        "train": "train_dictionary",
    },
    "harp_tools": {
        "audit": "Audit Comparison audit audit_folder compare",
        "cli": "main",
        "explain": "HCEPClassifier explain explain_with",
        "study": "Arm Result Study add_metric arm",
        "train": "train_dictionary",
    },
    "harp_tools.explain": {"labelled": "Labelled"},
    "harp_tools.runs": {"presets": "Preset resolve"},
    "harp_tools.study.experiments": {
        "anchored": "five left_out selective_atoms supported",
        "anchored_folds": "detectors dictionaries",
        "anchored_rates": "correlations equal_rates",
        "classifier": "far_rows risks",
        "collapse": "assignments",
        "controls": "best_weight sample_sizes validation_support",
        "curvature": "blind_lists",
        "fragmentation": "by_concept training_length views",
        "negation": "Readings",
        "objective": "exact_losses exact_targets",
        "planted": "Trick World compare fool fragmentation",
        "positive": "on_classes with_signal",
        "posthoc": "read_concepts",
        "probes": "by_label ceiling floor",
        "recovery": "ideal_tree noisy_leaves wrong_atom_rates",
        "synsets": "clustering conditions cones orthogonality record",
        "together": "chest_pursuit",
        "tradeoff": "dense_probe few_shot fit_all frontier tasks trade_off",
        "tradeoff_baselines": "bottleneck descend nearest_mean",
    },
}


def modules(package):
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return {info.name: importlib.import_module(f"{package}.{info.name}") for info in found}


@pytest.mark.parametrize("package", PUBLIC)
def test_the_public_names_are_those_listed(package):
    found = {name: " ".join(sorted(m.__all__)) for name, m in modules(package).items() if m.__all__}
    assert found == PUBLIC[package]


@pytest.mark.parametrize("package", PUBLIC)
def test_every_public_function_and_class_has_its_own_docstring(package):
    for module in modules(package).values():
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value) or inspect.isclass(value):
                # A dataclass or named tuple without one is given its signature instead.
                assert value.__doc__ and not value.__doc__.startswith(f"{name}("), name
