<PAMDataset>
  <PAMRasterBand band="1">
    <Metadata>
      <MDI key="STATISTICS_MINIMUM">21</MDI>
      <MDI key="STATISTICS_MAXIMUM">230</MDI>
      <MDI key="STATISTICS_MEAN">120.86876666667</MDI>
      <MDI key="STATISTICS_STDDEV">34.92452831195</MDI>
      <MDI key="STATISTICS_VALID_PERCENT">100</MDI>
    </Metadata>
  </PAMRasterBand>
</PAMDataset>
