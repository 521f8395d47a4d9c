<!-- A six-joint arm with 1.15 m of reach, 0.1 m above a floor. Only its tool touches things. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast"/>
  <default>
    <joint range="-6.2832 6.2832" armature="0.5" damping="1"/>
    <geom type="capsule" size="0.05" contype="0" conaffinity="0"/>
    <position kp="20000" dampratio="1" forcerange="-400 400"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" pos="0 0 -0.1" size="3 3 0.1" conaffinity="1"/>
    <body name="turret">
      <joint name="turret" axis="0 0 1"/>
      <geom fromto="0 0 0 0 0 0.2" mass="6"/>
      <body name="upper arm" pos="0 0 0.2">
        <joint name="shoulder" axis="0 1 0"/>
        <geom fromto="0 0 0 0 0 0.6" mass="8"/>
        <body name="forearm" pos="0 0 0.6">
          <joint name="elbow" axis="0 1 0"/>
          <geom fromto="0 0 0 0.45 0 0" mass="4"/>
          <body name="wrist 1" pos="0.45 0 0">
            <joint name="wrist 1" axis="1 0 0"/>
            <geom fromto="0 0 0 0.1 0 0" mass="1"/>
            <body name="wrist 2" pos="0.1 0 0">
              <joint name="wrist 2" axis="0 1 0"/>
              <geom fromto="0 0 0 0 0 -0.08" mass="1"/>
              <body name="tool" pos="0 0 -0.08">
                <joint name="wrist 3" axis="0 0 1"/>
                <geom type="sphere" size="0.03" pos="0 0 -0.04" mass="0.5" contype="1"/>
                <site name="tool" pos="0 0 -0.07"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="turret"/>
    <position joint="shoulder"/>
    <position joint="elbow"/>
    <position joint="wrist 1" kp="5000" forcerange="-80 80"/>
    <position joint="wrist 2" kp="5000" forcerange="-80 80"/>
    <position joint="wrist 3" kp="5000" forcerange="-80 80"/>
  </actuator>
</mujoco>
