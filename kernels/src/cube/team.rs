//! Teams: adjacent units of one plane that share a dot product. Without planes, a team is one unit.

use cubecl::{features::Plane, prelude::*};

use super::launch::MOST_TEAM;
use crate::forced::Forced;

/// The units that share `lanes` vectors: a power of two, of which the last few may be idle.
pub(super) fn team_for(client: &Client, lanes: usize) -> usize {
    if client.features().plane.contains(Plane::Ops) || Forced::current().planes {
        let plane = 1 << client.properties().hardware.plane_size_min.max(1).ilog2();
        lanes.next_power_of_two().min(plane).min(MOST_TEAM)
    } else {
        1
    }
}

/// The sum over a team, with the same bits in each member. The whole plane must call it together.
#[cube]
pub(super) fn team_sum<F: Float>(own: F, #[comptime] team: usize) -> F {
    let mut sum = own;
    #[unroll]
    for step in 0..comptime![team.ilog2()] {
        sum += plane_shuffle_xor(sum, comptime![1u32 << step]);
    }
    sum
}

/// The greatest value of a team. A NaN may be dropped. The whole plane must call it together.
#[cube]
pub(super) fn team_greatest<F: Float>(own: F, #[comptime] team: usize) -> F {
    let mut greatest = own;
    #[unroll]
    for step in 0..comptime![team.ilog2()] {
        let other = plane_shuffle_xor(greatest, comptime![1u32 << step]);
        greatest = select(other > greatest, other, greatest);
    }
    greatest
}

/// Whether a unit must run. With teams, an idle one stays while any of its plane has work.
#[cube]
pub(super) fn stays(has_work: bool, #[comptime] team: usize) -> bool {
    if comptime![team > 1] { plane_any(has_work) } else { has_work }
}

/// The most `steps` in the plane, if there are teams. A loop with shuffles must take as many in every
/// unit, because CUDA shuffles only among the units that arrive together.
#[cube]
pub(super) fn in_step(steps: usize, #[comptime] team: usize) -> usize {
    if comptime![team > 1] { plane_max(steps as u32) as usize } else { steps }
}

/// Brings a plane together again after a branch and before more shuffles, where units can drift apart.
#[cube]
pub(super) fn rejoin(#[comptime] team: usize) {
    let properties = comptime::device_properties();
    if comptime![team > 1 && properties.features.plane.contains(Plane::Sync)] {
        sync_plane();
    }
}
