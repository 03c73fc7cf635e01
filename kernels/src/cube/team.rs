//! Teams: adjacent units of one plane that share a dot product. Without planes, a team is one unit.

use cubecl::{features::Plane, prelude::*};

use crate::forced::Forced;

pub(super) fn has_planes(client: &Client) -> bool {
    client.features().plane.contains(Plane::Ops)
}

/// The most units in a team, which is a power of two.
pub(super) fn largest_team(client: &Client) -> usize {
    if has_planes(client) || Forced::current().planes {
        1 << client.properties().hardware.plane_size_min.max(1).ilog2()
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

/// Whether a unit must run. With teams, an idle one stays while any of its plane has work.
#[cube]
pub(super) fn stays(has_work: bool, #[comptime] team: usize) -> bool {
    if comptime![team > 1] {
        plane_any(has_work)
    } else {
        has_work
    }
}
