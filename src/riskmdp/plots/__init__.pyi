from .returns import distribution as distribution
