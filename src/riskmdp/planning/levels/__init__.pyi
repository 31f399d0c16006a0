from .agents import Outlook as Outlook
from .agents import fixed_cvar as fixed_cvar
from .agents import pessimistic as pessimistic
from .distortions import Distortion as Distortion
from .distortions import distortion as distortion
from .distortions import distortion_weights as distortion_weights
from .table import RiskLevels as RiskLevels
from .table import risk_levels as risk_levels
