"""The G-HFR channel (Peng, Gao, Wang and Li): local descriptors, K nearest neighbors, Markov network weights and CRSM.

CRSM is the paper's coupled representation similarity metric. In array shapes, M is the number of reference subjects
(the paper's representation set), K the number of neighbors, and D the descriptor's length. A *layer* is one feature
at one value of K.
"""
