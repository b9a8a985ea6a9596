//! The table and the plot.

use std::error::Error;
use std::path::Path;

use plotters::prelude::*;

use crate::load::Outcome;

pub struct Point {
    pub users: usize,
    pub real: Outcome,
    pub simulated: Outcome,
}

pub struct Curve {
    pub name: &'static str,
    pub points: Vec<Point>,
}

pub fn print_table(curves: &[Curve]) {
    println!(
        "| Handler | Users | Requests/s: real, sim | Median ms: real, sim | p99 ms: real, sim |"
    );
    println!("|---|---|---|---|---|");
    for Curve { name, points } in curves {
        for Point { users, real, simulated } in points {
            let cell = |digits: usize, of: fn(&Outcome) -> f64| {
                let (real, simulated) = (of(real), of(simulated));
                let error = (simulated / real - 1.0) * 100.0;
                format!("{real:.digits$}, {simulated:.digits$} ({error:+.0}%)")
            };
            let (rate, median) = (cell(0, |o| o.per_second), cell(3, |o| o.median_ms));
            println!("| {name} | {users} | {rate} | {median} | {} |", cell(3, |o| o.p99_ms));
        }
    }
}

/// Median latency against throughput, a panel for each handler.
pub fn plot(curves: &[Curve], path: &Path) -> Result<(), Box<dyn Error>> {
    let page = SVGBackend::new(path, (960, 300)).into_drawing_area();
    page.fill(&WHITE)?;
    for (panel, Curve { name, points }) in page.split_evenly((1, curves.len())).iter().zip(curves) {
        let line = |side: fn(&Point) -> Outcome| -> Vec<_> {
            points.iter().map(side).map(|outcome| (outcome.per_second, outcome.median_ms)).collect()
        };
        let lines = [("real", BLACK, line(|p| p.real)), ("simulated", RED, line(|p| p.simulated))];
        let all = || lines.iter().flat_map(|(.., line)| line);
        let right = all().map(|point| point.0).fold(0.0, f64::max) * 1.1;
        let top = all().map(|point| point.1).fold(0.0, f64::max) * 1.3;
        let bottom = all().map(|point| point.1).fold(top, f64::min) / 1.3;
        let mut chart = ChartBuilder::on(panel)
            .caption(format!("{name} handler"), ("sans-serif", 18))
            .margin(12)
            .x_label_area_size(36)
            .y_label_area_size(50)
            .build_cartesian_2d(0.0..right, (bottom..top).log_scale())?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).x_labels(5).x_label_formatter(&|rate| format!("{rate:.0}"));
        mesh.y_label_formatter(&|ms| format!("{ms:.1}"));
        mesh.x_desc("requests a second").y_desc("median latency, ms").draw()?;
        for (label, colour, line) in lines {
            let series = LineSeries::new(line, colour.filled()).point_size(3);
            let key = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour);
            chart.draw_series(series)?.label(label).legend(key);
        }
        chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).draw()?;
    }
    Ok(page.present()?)
}
