//! Extended XYZ files, and data sets of structures.

use burn_gnn_data::*;

const FRAMES: &str = "2
Lattice=\"4 0 0 0 5 0 0 0 2\" Properties=species:S:1:pos:R:3:forces:R:3:tag:I:1 energy=-9391.45554428476 \
stress=\"1 6 5 6 2 4 5 4 3\" name=\"two \\\"salt\\\" ions\" pbc=\"T T F\"
Na 0 0 0 0.5 0 -0.25 7
Cl 1.5 2e-3 -1 -0.5 0 0.25 8
1
Bob's atom
H 1 2 3
";

fn read_with(reader: &XyzReader, bytes: impl AsRef<[u8]>) -> Result<Vec<Structure>, DataError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    reader.read(&file)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Structure>, DataError> {
    read_with(&XyzReader::new(), bytes)
}

fn element(symbol: &str) -> Element {
    symbol.parse().unwrap()
}

#[test]
fn every_part_of_a_frame_is_read() {
    let [salt, atom] = &read(FRAMES).unwrap()[..] else { panic!("there are two frames") };
    assert_eq!(
        (&salt.elements[..], &salt.positions[..]),
        (&["Na", "Cl"].map(element)[..], &[[0.0; 3], [1.5, 0.002, -1.0]][..])
    );
    assert_eq!((salt.periodic, salt.volume(), salt.energy), ([true, true, false], Some(40.0), Some(-9391.45554428476)));
    assert_eq!(salt.forces, Some(vec![[0.5, 0.0, -0.25], [-0.5, 0.0, 0.25]]));
    assert_eq!(salt.stress, Some([[1.0, 6.0, 5.0], [6.0, 2.0, 4.0], [5.0, 4.0, 3.0]]));
    assert_eq!(salt.info, [("name".into(), "two \"salt\" ions".into())]);
    assert_eq!((salt.columns[0].name.as_str(), salt.columns[0].values.concat()), ("tag", "78".into()));
    assert_eq!(
        (atom.lattice, atom.periodic, atom.energy, atom.positions[0]),
        (None, [false; 3], None, [1.0, 2.0, 3.0])
    );
}

#[test]
fn a_file_reads_alike_however_it_is_saved() {
    let utf16 = [0xfeff].into_iter().chain(FRAMES.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let changed = |from: &str, to: &str| {
        assert!(FRAMES.contains(from));
        FRAMES.replace(from, to).into_bytes()
    };
    let stress = "stress=\"1 6 5 6 2 4 5 4 3\"";
    for bytes in [
        utf16,
        format!("\u{feff}{FRAMES}\n\n").into_bytes(),
        FRAMES.trim_end().into(),
        changed("\n", "\r\n"),
        changed("\n", "\r"),
        changed("\n", " \n"),
        changed("8\n1\n", "8\n\n  1\n"),
        changed("Na 0 0 0", "11\t0\u{a0}0   +0."),
        changed("Cl 1.5 2e-3", "CL 1.5 2.0D-03"),
        changed("energy=", "Energy = "),
        changed("forces:R", "force:R"),
        changed("\"4 0 0 0 5 0 0 0 2\"", "[[4, 0, 0], [0, 5, 0], [0, 0, 2]]"),
        changed("\"T T F\"", "[True, True, False]"),
        changed(stress, "stress={1 2 3 4 5 6}"),
        changed(stress, "virial='-40 -240 -200 -240 -80 -160 -200 -160 -120'"),
    ] {
        assert_eq!(read(&bytes).unwrap(), read(FRAMES).unwrap(), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_damaged_file_names_the_line_and_the_cause() {
    for (from, to, message) in [
        ("2\nLattice", "3\nLattice", "line 5: an atom needs 8 values"),
        ("2\nLattice", "1\nLattice", "line 4: expected a frame's number of atoms"),
        ("1\nBob", "99999999999\nBob", "line 5: this frame has 99999999999 atoms"),
        ("H 1 2 3", "H 1 2 3 0 0 0", "line 7: an atom needs 4 values"),
        ("H 1 2 3", "H 1,5 2 3", "line 7: \"1,5\" is not a finite number"),
        ("H 1 2 3", "Xx 1 2 3", "line 7: \"Xx\" is neither"),
        ("-9391.45554428476", "nan", "line 2: in `energy`"),
        ("-9391.45554428476", "-9391,455", "line 2: in `energy`"),
        ("pbc=", "energy=1 pbc=", "line 2: `energy` has two values"),
        ("T T F\"", "T T F", "line 2: the value of `pbc` opens a quote"),
        ("0 0 0 2\"", "0 0 0\"", "line 2: `Lattice` has 8 numbers"),
        ("0 5 0 0", "0 0 0 0", "line 1: this frame is invalid: the cell is singular"),
        (":tag:I:1", ":tag:I", "line 2: `Properties`"),
        ("Bob's atom", "pbc=T", "line 5: this frame is invalid: it is periodic"),
        (FRAMES, "\n", "no frames"),
    ] {
        let error = read(FRAMES.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn no_truncation_or_missing_character_panics() {
    let expected = read(FRAMES).unwrap();
    for end in 0..FRAMES.len() {
        assert!(read(&FRAMES[..end]).map_or(true, |frames| frames[0] == expected[0]));
        _ = read([&FRAMES[..end], &FRAMES[end + 1..]].concat());
    }
}

#[test]
fn what_is_written_reads_back_exactly() {
    let (folder, mut structures) = (tempfile::tempdir().unwrap(), read(FRAMES).unwrap());
    structures[0].positions[0] = [0.1 + 0.2, 1e-300, -1e21];
    structures[1].info.push(("a b=c".into(), "line\nbreak \\ [".into()));
    for name in ["out.xyz", "out.xyz.gz"] {
        write_xyz(folder.path().join(name), &structures).unwrap();
        assert_eq!(read_xyz(folder.path().join(name)).unwrap(), structures);
    }
    structures[0].info = vec![("energy".into(), "1".into())];
    write_xyz(folder.path().join("out.xyz"), &structures).unwrap();
    let written = read_xyz(folder.path().join("out.xyz")).unwrap().remove(0);
    assert_eq!((written.energy, written.info), (structures[0].energy, vec![("other_energy".into(), "1".into())]));
}

#[test]
fn labels_under_other_names_are_asked_about() {
    let text = FRAMES.replace("forces:R", "REF_forces:R");
    let train = |reader: XyzReader| StructureDataset::new(read_with(&reader, &text)?)?.with_split(Split::Train, 0..2);
    let error = train(XyzReader::new()).unwrap_err().to_string();
    assert!(error.contains("\"REF_forces\"") && error.contains("--forces-key"), "{error}");
    assert!(
        train(XyzReader::new().with_forces_key("ref_forces")).unwrap().structures()[0]
            .forces
            .is_some()
    );
    assert!(train(XyzReader::new().with_forces_key("")).unwrap().structures()[0].forces.is_none());
    let error = train(XyzReader::new().with_energy_key("dft_energy")).unwrap_err().to_string();
    assert!(error.contains("no frame has \"dft_energy\""), "{error}");
}

#[test]
fn reference_energies_are_fitted_on_the_training_split_alone() {
    let water_like = |(hydrogens, oxygens, extra): (usize, usize, f64)| {
        let elements = [vec![element("H"); hydrogens], vec![element("O"); oxygens]].concat();
        let mut structure = Structure::new(elements, (0..hydrogens + oxygens).map(|atom| [atom as f64; 3]).collect());
        structure.energy = Some(-13.6 * hydrogens as f64 - 2043.2 * oxygens as f64 + extra);
        structure
    };
    let fitted = |compositions: [(usize, usize, f64); 3]| {
        let dataset = StructureDataset::new(compositions.map(water_like))
            .unwrap()
            .with_split(Split::Test, [2])
            .unwrap();
        assert!(dataset.energy_scale().is_err());
        dataset.with_split(Split::Train, 0..2).unwrap().energy_scale().unwrap().clone()
    };
    let references = Vec::from_iter(fitted([(2, 1, 0.0), (2, 2, 0.0), (1, 1, 500.0)]).references());
    assert!((references[0].1 + 13.6).abs() < 1e-9 && (references[1].1 + 2043.2).abs() < 1e-9, "{references:?}");

    // One composition determines only the total.
    let scale = fitted([(2, 1, 0.3), (2, 1, -0.3), (1, 1, 500.0)]);
    assert!((scale.reference_of(&water_like((2, 1, 0.0))).unwrap() + 2070.4).abs() < 1e-9);
    assert!((scale.unit() - 0.1).abs() < 1e-9);
}
