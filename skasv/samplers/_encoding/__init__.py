"""Table codes as the normal scores and small categories that learned samplers model."""
