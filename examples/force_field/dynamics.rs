//! Molecular dynamics at constant energy, with the velocity Verlet integrator.

use std::{f64::consts::TAU, path::PathBuf};

use burn_gnn::{
    atoms::{ForceModel, Potential, Structure},
    data::write_xyz,
};
use burn_gnn_examples::{Failure, Random, Report};
use rand::{RngExt, SeedableRng};

/// The energy in eV of one dalton times the square of one Å/fs.
const MASS_UNIT: f64 = 103.642_697;
/// Boltzmann's constant, in eV/K.
const BOLTZMANN: f64 = 8.617_333e-5;
const STEPS_PER_FRAME: u32 = 10;

#[derive(clap::Args)]
pub struct DynamicsFlags {
    /// Run this many steps of molecular dynamics at constant energy, from the first test structure. Reports the largest
    /// change of the total energy, and the range of the potential energy, in eV
    #[arg(long, value_name = "STEPS")]
    dynamics: Option<u32>,
    /// The time step of the dynamics, in femtoseconds
    #[arg(long, value_name = "FS", default_value_t = 0.25, value_parser = super::positive, requires = "dynamics")]
    time_step: f64,
    /// The temperature of the initial velocities, in kelvins
    #[arg(long, value_name = "K", default_value_t = 300.0, value_parser = super::positive, requires = "dynamics")]
    temperature: f64,
    /// Write every tenth step of the dynamics to this XYZ file
    #[arg(long, value_name = "FILE", requires = "dynamics")]
    pub trajectory: Option<PathBuf>,
}

impl DynamicsFlags {
    /// Runs the dynamics if they were asked for, and adds their figures to the report.
    pub fn run(
        &self,
        potential: &Potential<impl ForceModel>,
        start: &Structure,
        seed: u64,
        report: Report,
    ) -> Result<Report, Failure> {
        let Some(steps) = self.dynamics else { return Ok(report) };
        let mut state = State::new(potential, start, self.temperature, seed)?;
        let (initial, mut frames) = (state.total_energy(), vec![state.structure.clone()]);
        let (mut drift, mut lowest, mut highest) = (0.0, state.potential_energy(), state.potential_energy());
        for step in 1..=steps {
            state.step(potential, self.time_step)?;
            drift = f64::max(drift, (state.total_energy() - initial).abs());
            lowest = lowest.min(state.potential_energy());
            highest = highest.max(state.potential_energy());
            if self.trajectory.is_some() && step % STEPS_PER_FRAME == 0 {
                frames.push(state.structure.clone());
            }
        }
        if let Some(path) = &self.trajectory {
            write_xyz(path, &frames)?;
        }
        Ok(report
            .with("dynamics_energy_drift", drift)
            .with("dynamics_potential_range", highest - lowest))
    }
}

struct State {
    /// The positions, with their predicted energy and forces.
    structure: Structure,
    /// In Å/fs.
    velocities: Vec<[f64; 3]>,
    /// In eV fs²/Å².
    masses: Vec<f64>,
}

impl State {
    /// Draws velocities from the Maxwell-Boltzmann distribution.
    fn new(
        potential: &Potential<impl ForceModel>,
        start: &Structure,
        temperature: f64,
        seed: u64,
    ) -> Result<Self, Failure> {
        let mut random = Random::seed_from_u64(seed);
        let mut normal = || (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos();
        let masses = Vec::from_iter(start.elements.iter().map(|element| element.mass() * MASS_UNIT));
        let velocity = |mass: &f64| [(); 3].map(|()| normal() * (BOLTZMANN * temperature / mass).sqrt());
        // The file's other keys and columns describe its own frame, and not the later ones.
        let mut structure = start.clone();
        (structure.info, structure.columns) = Default::default();
        Ok(Self {
            structure: potential.predict(&[structure])?.remove(0),
            velocities: masses.iter().map(velocity).collect(),
            masses,
        })
    }

    fn step(&mut self, potential: &Potential<impl ForceModel>, time: f64) -> Result<(), Failure> {
        self.accelerate(time / 2.0);
        let positions = self.structure.positions.as_flattened_mut().iter_mut();
        positions
            .zip(self.velocities.as_flattened())
            .for_each(|(position, velocity)| *position += velocity * time);
        self.structure = potential.predict(std::slice::from_ref(&self.structure))?.remove(0);
        self.accelerate(time / 2.0);
        Ok(())
    }

    fn accelerate(&mut self, time: f64) {
        let forces = self.structure.forces.as_ref().expect("they were predicted");
        for ((velocity, force), mass) in self.velocities.iter_mut().zip(forces).zip(&self.masses) {
            (0..3).for_each(|axis| velocity[axis] += force[axis] / mass * time);
        }
    }

    fn potential_energy(&self) -> f64 {
        self.structure.energy.expect("it was predicted")
    }

    fn total_energy(&self) -> f64 {
        let kinetic =
            |(velocity, mass): (&[f64; 3], &f64)| mass * velocity.iter().map(|part| part * part).sum::<f64>() / 2.0;
        self.potential_energy() + self.velocities.iter().zip(&self.masses).map(kinetic).sum::<f64>()
    }
}
