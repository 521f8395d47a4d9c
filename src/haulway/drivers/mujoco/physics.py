"""The arm's body in MuJoCo, and the controller that leads its position actuators.

The controller's `joints_rad` are only what it asks for. The body lags, swings and meets obstacles, and all that
is reported comes from the body.
"""

import math
from pathlib import Path

import mujoco
import numpy as np

from haulway.cell.ports import Pose
from haulway.drivers.arm_controller import ArmController, Move, Vector
from haulway.errors import InputError, RefusedError
from haulway.safety import Reason

STILL_RAD_S = 1e-3
ASLEEP_AFTER_STEPS = 50  # with everything in the scene at rest
TURN_M_PER_RAD = 0.25  # what a turn of the tool counts for in the length of a linear move
POINT_EVERY_M = 0.01
JUMP_RAD = 0.3  # between two points of a line, this much means that it passes a singularity


class ArmPhysics(ArmController):
    def __init__(self, model_file: Path, tool_site: str) -> None:
        self.model = model = _load(model_file)
        self.data, self._draft = mujoco.MjData(model), mujoco.MjData(model)
        self._tool = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, tool_site)
        if self._tool < 0:
            raise InputError(f"{model_file}: has no site named {tool_site!r}; set tool_site")
        joints = model.actuator_trnid[:, 0]
        self._angles, self._rates = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        limited = model.jnt_limited[joints].astype(bool)[:, None]
        self.limits_rad: Vector = np.where(limited, model.jnt_range[joints], (-math.tau, math.tau))
        if model.nkey:
            mujoco.mj_resetDataKeyframe(model, self.data, 0)
        super().__init__(self.data.qpos[self._angles])
        self.step_s = float(model.opt.timestep)
        self.data.ctrl[:] = self.joints_rad
        # Each servo lags by its damping over its stiffness. Unless that is made up for, lines come out bent.
        self._lags_s = model.actuator_biasprm[:, 2] / model.actuator_biasprm[:, 1]
        self._still_steps = 0
        mujoco.mj_forward(model, self.data)

    @property
    def true_joints_rad(self) -> Vector:
        self.advance()
        return np.asarray(self.data.qpos[self._angles])

    @property
    def true_speeds_rad_s(self) -> Vector:
        self.advance()
        return np.asarray(self.data.qvel[self._rates])

    @property
    def moving(self) -> bool:
        return bool(np.abs(self.true_speeds_rad_s).max() > STILL_RAD_S or self.speeds_rad_s.any())

    @property
    def pose(self) -> Pose:
        turn = self.data.site_xmat[self._tool].reshape(3, 3)
        pitch_rad = math.atan2(-turn[2, 0], math.hypot(turn[0, 0], turn[1, 0]))
        roll_rad, yaw_rad = math.atan2(turn[2, 1], turn[2, 2]), math.atan2(turn[1, 0], turn[0, 0])
        x_m, y_m, z_m = self.data.site_xpos[self._tool].tolist()
        return Pose(x_m, y_m, z_m, roll_rad, pitch_rad, yaw_rad)

    @property
    def force_n(self) -> float:
        mujoco.mj_rnePostConstraint(self.model, self.data)
        return float(np.linalg.norm(self.data.cfrc_ext[self.model.site_bodyid[self._tool], 3:]))

    def move_linear(self, pose: Pose, speed_m_s: float, acceleration_m_s2: float) -> None:
        """The whole line is solved first, so a move that cannot be finished is not begun."""
        goal_m, goal_turn = np.array(pose[:3]), np.zeros(4)
        mujoco.mju_euler2Quat(goal_turn, np.array(pose[3:]), "XYZ")
        points = [self.last_target]
        way = self._way_to(points[0], goal_m, goal_turn)
        length_m = max(float(np.linalg.norm(way[:3])), float(np.linalg.norm(way[3:])) * TURN_M_PER_RAD, 1e-9)
        count = math.ceil(length_m / POINT_EVERY_M)
        for index in range(1, count + 1):
            left = way * (1 - index / count)
            points.append(self._solve(points[-1], goal_m, goal_turn, left))
        steepest_rad = max(float(np.abs(np.diff(points, axis=0)).max()) * count, 1e-9)
        top_speed = min(speed_m_s / length_m, self.max_speed_rad_s / steepest_rad)
        self.moves.append(Move(np.array(points), top_speed, acceleration_m_s2 / length_m))

    def _way_to(self, joints_rad: Vector, goal_m: Vector, goal_turn: Vector) -> Vector:
        """From the tool at these joints: a shift and a rotation vector, both in the world's axes."""
        draft, turn, rotation = self._draft, np.zeros(4), np.zeros(3)
        draft.qpos[self._angles] = joints_rad
        mujoco.mj_kinematics(self.model, draft)
        axes = draft.site_xmat[self._tool]
        mujoco.mju_mat2Quat(turn, axes)
        mujoco.mju_subQuat(rotation, goal_turn, turn)
        return np.concatenate([goal_m - draft.site_xpos[self._tool], axes.reshape(3, 3) @ rotation])

    def _solve(self, near_rad: Vector, goal_m: Vector, goal_turn: Vector, left: Vector) -> Vector:
        """Newton's method, for the joints at which the tool is still `left` short of its goal."""
        place_m, turn, back = goal_m - left[:3], np.zeros(4), np.array([1.0, 0, 0, 0])
        mujoco.mju_quatIntegrate(back, -left[3:], 1)
        mujoco.mju_mulQuat(turn, back, goal_turn)
        joints_rad, jacobian = near_rad, np.zeros((6, self.model.nv))
        for _ in range(10):
            off = self._way_to(joints_rad, place_m, turn)
            if np.abs(off).max() < 1e-5:
                within = (self.limits_rad[:, 0] <= joints_rad) & (joints_rad <= self.limits_rad[:, 1])
                if within.all() and np.abs(joints_rad - near_rad).max() < JUMP_RAD:
                    return joints_rad
                break
            mujoco.mj_comPos(self.model, self._draft)
            mujoco.mj_jacSite(self.model, self._draft, jacobian[:3], jacobian[3:], self._tool)
            joints_rad = joints_rad + np.linalg.lstsq(jacobian[:, self._rates], off, rcond=1e-6)[0]
        raise RefusedError(Reason.INVALID_ARGUMENT, "cannot reach that pose on a straight line")

    def _asleep(self) -> bool:
        return self._still_steps >= ASLEEP_AFTER_STEPS and super()._asleep()

    def _step(self) -> None:
        super()._step()
        # Also without power, where the servos stand for the brakes.
        self.data.ctrl[:] = self.joints_rad + self._lags_s * self.speeds_rad_s
        mujoco.mj_step(self.model, self.data)
        still = np.abs(self.data.qvel).max() < STILL_RAD_S / 10 and not self.speeds_rad_s.any()
        self._still_steps = self._still_steps + 1 if still else 0


def _load(model_file: Path) -> mujoco.MjModel:
    try:
        spec = mujoco.MjSpec.from_file(str(model_file))
        model = spec.compile()
    except ValueError as error:
        raise InputError(f"{model_file}: is no MuJoCo model: {error}") from None
    on_hinges = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT).all() and (
        model.jnt_type[model.actuator_trnid[:, 0]] == mujoco.mjtJoint.mjJNT_HINGE
    ).all()
    positional = np.allclose(model.actuator_gainprm[:, 0], -model.actuator_biasprm[:, 1])
    if not (model.nu and on_hinges and positional and (model.actuator_gear[:, 0] == 1).all()):
        raise InputError(f"{model_file}: each actuator must be a position servo on a hinge, with a gear of 1")
    # A real controller carries the arm's own weight. Without that, it would sag short of every target.
    root = model.body_rootid[model.jnt_bodyid[model.actuator_trnid[0, 0]]]
    for body in spec.bodies:
        if model.body_rootid[body.id] == root:
            body.gravcomp = 1
    return spec.compile()
