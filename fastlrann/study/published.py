"""The figures of Kurovski and Wilhelm, "On the Effectiveness of Low-rank Approximations for
Collaborative Filtering compared to Neural Networks", on ml-latest-small."""

DATA_FINGERPRINT = "958df47f8af7a13579d2259327be0beae15a029a58f0399021619b34858124dc"

# Count, mean, deviation, minimum, quartiles, maximum.
TABLE_1 = {
    "implicit user": (610, 0.8246, 0.1011, 0.5304, 0.7552, 0.8425, 0.9061, 0.9806),
    "implicit item": (4275, 0.7256, 0.1275, 0.112, 0.6505, 0.7472, 0.8207, 0.9681),
    "explicit user": (610, 0.8987, 0.0446, 0.6589, 0.8683, 0.9034, 0.9318, 0.9867),
    "explicit item": (6278, 0.8156, 0.098, 0.1534, 0.7752, 0.8433, 0.8827, 0.9710),
}

# Its "MRR", "MAP@10" and "AUC", which are our mean_rr, precision and auc.
TABLE_2 = {
    "MF": (0.0436, 0.0706, 0.9211),
    "MLP concat, random": (0.0369, 0.0627, 0.8920),
    "MLP concat, pretrained": (0.0444, 0.0738, 0.9195),
    "MLP concat, frozen": (0.0449, 0.0706, 0.9138),
    "MLP hadamard, random": (0.0445, 0.0716, 0.9157),
    "MLP hadamard, pretrained": (0.0473, 0.0753, 0.9241),
    "MLP hadamard, frozen": (0.0449, 0.0713, 0.9216),
}
