"""Segmentation experts on one frozen vision transformer, which a store holds once.

A domain's expert is a ridge regression from the backbone's patch features to the labels, and a small decoder that
sharpens its output. The regression needs only sums over the frames, and the sums of different domains add up. So each
domain learns from all the others, without their images.
"""
