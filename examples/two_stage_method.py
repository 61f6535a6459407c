"""LP-FT (Kumar et al. 2022): linear probing, then fine-tuning."""

from dataclasses import dataclass

from shiftsweep.trainables import Method, Settings, Stage, Step, setting


@dataclass(frozen=True)
class LpFtSettings(Settings):
    probe_epochs: float = setting(1.0, "The epochs in which only the head is trained.", ge=0)
    probe_learning_rate: float = setting(1e-3, "The peak learning rate of those epochs.", gt=0)


class LpFt(Method):
    name = "lp_ft"
    settings_class = LpFtSettings
    is_capturable = True

    @classmethod
    def stages(cls, settings: LpFtSettings):
        probe = Stage(
            "probe",
            epochs=settings.probe_epochs,
            learning_rate=settings.probe_learning_rate,
            frozen=lambda model: model.base_model.parameters(),
        )
        return [probe, Stage("fine_tune")]

    def loss(self, step: Step):
        return step.losses_B.mean()
