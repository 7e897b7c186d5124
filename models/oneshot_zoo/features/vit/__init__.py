"""Pretrained vision transformers: DINOv2, with or without registers, and SigLIP."""
