"""A small imec-like sensor: its files, and its frames made without snapcube's optics."""

from pathlib import Path

import numpy as np
import pytest

from snapcube.physics.masks import narrow_band

NM = np.arange(400.0, 701)


class Sensor:
    """4 x 4 filters of uneven heights with second peaks, which start at row 3, behind a band-pass."""

    shape, corner, area = (72, 100), (3, 1), np.s_[3:71, 1:97]
    peaks = np.linspace(470, 620, 16).reshape(4, 4)[::-1].ravel()
    bare = np.random.default_rng(0).uniform(0.1, 0.3, (16, 1)) * (
        narrow_band(NM, peaks, 10) + narrow_band(NM, peaks - 190, 10) / 2
    )
    band_pass = ((NM > 455) & (NM < 640)) * 0.9
    layout = (np.arange(72)[:, None] - 3) % 4 * 4 + (np.arange(100) - 1) % 4
    gain = (1 - 0.4 * np.linspace(-1, 1, 100) ** 2) * np.random.default_rng(1).normal(1, 0.03, shape)
    lamp = (NM / 600) ** 4

    @staticmethod
    def paint(nm):
        return 0.45 + 0.3 * np.sin((nm - 450) / 35)

    def frame(self, reflectance=1, time=1, dark=64):
        signals = (self.bare * self.band_pass) @ (self.lamp * reflectance)
        brightest = ((self.bare * self.band_pass) @ self.lamp).max()
        return np.rint(800 * time * signals[self.layout] * self.gain / brightest + dark)

    def scene(self, **options):
        return self.frame(self.paint(NM), **options)

    def error(self, cube):
        """The worst band's, in the middle of a cube of `scene`."""
        return np.abs(cube.data[8:-8, 8:-8] - self.paint(cube.wavelengths)).mean((0, 1)).max()

    def calibration(self, version=3):
        def curve(tag, values):
            if version == 3:
                return f'<{tag} nr_elements="{len(values)}" values="{" ".join(map(str, values))}"/>'
            text = ", ".join(map(str, values))
            return f"<{tag}>{text if version else f'<data>{text}</data>'}</{tag}>"

        def tags(**values):
            return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())

        def grid(stem):
            return (
                curve("sample_points_nm", NM)
                if version == 3
                else tags(**{f"{stem}_start_nm": 400, f"{stem}_end_nm": 700})
            )

        def virtual(tag, most=700):
            return tags(virtual_bands="".join(tags(**{tag: tags(wavelength_nm=nm)}) for nm in self.peaks if nm < most))

        def matrix(name, kind, parts="", most=700):
            return tags(
                correction_matrix=tags(name=name, type=kind, optical_components=parts) + virtual("virtual_band", most)
            )

        index, response = ("index", "response") if version else ("pattern_position_index", "response_composition")
        bands = "".join(f'<band {index}="{n}">{curve(response, self.bare[n])}</band>' for n in reversed(range(16)))
        zone = tags(filter_area=tags(offset_x=1, offset_y=3, width=96, height=68), pattern_width=4, pattern_height=4)
        zone += tags(filter_width=1, filter_height=1, bands=bands)
        part = tags(optical_component=grid("wavelength") + curve("response", self.band_pass))
        sensor = tags(width_px=100, height_px=72, bit_depth=10) if version == 3 else tags(width=100, height=72)
        if version == 0:
            zone += tags(calibration_info=grid("measurement_range"), spectral_correction_info=virtual("band"))
            zone += tags(rejection_filter=grid("wavelength") + curve("filter_response", self.band_pass))
            body = tags(sensor_info=sensor + tags(input_bpp=10)) + f'<filter_info layout="MOSAIC">{zone}</filter_info>'
        else:
            info = tags(calibration_info=grid("wavelength_range") + tags(bit_depth=10) * (version == 1))
            info += tags(filter_zones=f'<filter_zone layout="MOSAIC">{zone}</filter_zone>')
            matrices = matrix("hsi_irradiance", "irradiance", most=600) + matrix("hsi_reflectance", "reflectance")
            if version == 1:
                matrices = matrix("hsi_400-550", "hyperspectral", most=550) + matrix(
                    "hsi_455-640", "hyperspectral", part
                )
            system = tags(optical_components=part * (version == 3), spectral_correction_info=matrices)
            body = tags(sensor_info=sensor, filter_info=info, system_info=system)
        return f'<?xml version="1.0"?>\n<sensor_calibration version="{version}">{body}</sensor_calibration>'

    @staticmethod
    def save(name, frame, corner=(0, 0), time=10, **flags):
        """As imec's software does."""
        frame.astype("<f4").tofile(name)
        size = f'nr_rows="{len(frame)}" nr_cols="{frame.shape[1]}"'
        size += f' offset_sensor_y="{corner[0]}" offset_sensor_x="{corner[1]}"'
        said = " ".join(f'{key}="{str(value).lower()}"' for key, value in flags.items())
        Path(f"{name}.xml").write_text(
            f'<array><data_format byte_depth="4" data_type="float" saturation_value="1000" {size}>'
            f"<rois_sensor><roi {size}/></rois_sensor></data_format>"
            f'<data_info integration_time_ms="{time}" {said}/></array>'
        )


@pytest.fixture
def run(command):
    return lambda line: command(*line.split())


@pytest.fixture
def sensor(tmp_path, monkeypatch, command):
    """With a working folder that holds sensor.xml, rig.toml, and white.raw and scene.raw with no header."""
    monkeypatch.chdir(tmp_path)
    sensor = Sensor()
    Path("sensor.xml").write_text(sensor.calibration())
    assert command("camera", "new", "rig.toml", "--calibration", "sensor.xml", "--dark", 64)[0] == 0
    sensor.frame().astype("<u2").tofile("white.raw")
    sensor.scene().astype("<u2").tofile("scene.raw")
    return sensor
