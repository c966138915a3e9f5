"""The page's own glossary."""

TERMS = {
    "Sensor, frame": "A camera, and one of its images.",
    "Adapted, frozen": "The model as it adapts to each sensor, and as it was trained.",
    "Error": "The per cent of answers that are wrong, going by labels. Recent is over the latest "
    "225 to 325 frames, and rolling over a domain's latest 500.",
    "Estimated error (≈)": "The same without labels, from how sure the models are. Labels correct "
    "it. It is rough unless the bundle was calibrated. Only labels give the frozen error.",
    "Limit": "The error above which a sensor raises an alert.",
    "Domain, severity": "The kind of damage that labels name, and its strength from 0 to 5.",
    "Drift": "How far the latest frames are from the training images. Sound ones stay under 0.02, "
    "if the bundle was prepared with some.",
    "Blank, repeated": "The latest frame was empty, or much like the one before. It was answered, "
    "and not learned from. That alone is no fault.",
    "Blurred, noisy, dark, washed out": "How the frames have changed from that camera's own past.",
    "Covered, stuck, changed": "Something is on the lens; one picture is sent again and again; the "
    "frames differ in some other way, as by compression.",
    "Answers changed": "How often the adapted answer is not the frozen one, which is then struck "
    "out beneath its frame.",
    "Health": "How well the last update agreed with the frozen model: about 1 if sound, and 0 if "
    "ruined. It says nothing of the error.",
    "Rollbacks": "Updates of the model that were refused or undone.",
    "Level": "How far a sensor adapts. Frozen: not at all. Tracking: it follows the camera's "
    "statistics. Learning: it also trains weights of its own.",
    "Frozen weight": "The frozen model's share in the answer: 1 at the level frozen, and less as "
    "far as the evidence favours the adapted model.",
    "Condition": "The number of the look, such as day or night, that the sensor now recognises.",
    "Lag, snapshot": "Records that wait for a worker; a saved copy of the sensors' models.",
    "Block": "A group of the network's layers. One with a high score stands training well.",
}
